package presets

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
)

// Check says why a text could not be loaded as a preset, such as for its size.
func Check(text []byte) error {
	_, err := parse("the preset", "", text)
	return err
}

var oddInName = lazyregexp.New(`[^\w-]+`)

// SaveData writes a data file for a preset, and returns its path. The name has a hash of the contents, so no
// other preset's file is replaced. It goes beside the user's presets if lasting, or else to the cache.
func SaveData(name string, data []byte, lasting bool) (string, error) {
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "knee"); lasting {
		dir, err = Dir()
	}
	if err != nil {
		return "", err
	}
	extension, sum := filepath.Ext(name), sha256.Sum256(data)
	path := filepath.Join(dir, "data", fmt.Sprintf("%.40s-%x%s", oddInName.ReplaceAllString(strings.TrimSuffix(name, extension), "-"), sum[:4], extension))
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(data)) {
		return path, nil
	}
	_ = os.Remove(path) // what an interrupted import has left
	if err := create(path, data); err != nil {
		return "", fmt.Errorf("cannot save the preset's data: %w", err)
	}
	return path, nil
}
