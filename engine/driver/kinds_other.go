//go:build !linux

package driver

func nativeKinds() []Kind { return nil }
