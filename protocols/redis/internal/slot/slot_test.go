package slot

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestOf(t *testing.T) {
	if got := Of("123456789"); got != 0x31C3 {
		t.Errorf("the check value of CRC-16/XMODEM is %#x", got)
	}
	for key, hashed := range map[string]string{
		"{account}:7": "account", "a{b}{c}": "b", "a{{b}}": "{b", "a{}{b}": "a{}{b}", "a{b": "a{b", "a}b{": "a}b{",
	} {
		if want := int(update(0, hashed) % Count); Of(key) != want {
			t.Errorf("%q is not hashed as %q", key, hashed)
		}
	}
}

func TestAHasherAgreesWithTheWholeKey(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("{}a:")), 0, 5, -1)
	rapid.Check(t, func(t *rapid.T) {
		before, after, number := text.Draw(t, "before"), text.Draw(t, "after"), rapid.Uint64Max(1e18-1).Draw(t, "number")
		width := rapid.IntRange(0, 20).Draw(t, "width")
		hasher, key := Around(before, width, after), fmt.Sprintf("%s%0*d%s", before, width, number, after)
		if got := hasher.Slot(number); got != Of(key) {
			t.Fatalf("%q is in slot %d, not %d", key, Of(key), got)
		}
	})
}
