package option

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestApply(t *testing.T) {
	var (
		size int
		mode string
	)
	options := []Option{
		{Name: "size", Default: "1KB", Set: Size(&size, 1, 1<<20)},
		{Name: "mode", Choices: []string{"json", "messagepack"}, Set: Text(&mode)},
	}
	if err := Apply(options, "mode", "JSON"); err != nil || size != 1024 || mode != "json" {
		t.Errorf("got size %d, mode %q, error %v", size, mode, err)
	}
	for want, pair := range map[string][]string{
		`--size: "2MB" is out of range: give 1 B to 1 MB`:              {"size", "2MB"},
		`--mode: "xml" is not a choice: give one of json, messagepack`: {"mode", "xml"},
	} {
		if err := Apply(options, pair...); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRecordedInputsReplayWithoutTheMachine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "body")
	if err := os.WriteFile(path, []byte("\x00hello"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KNEE_READ", "yes")
	t.Setenv("KNEE_UNREAD", "no")
	recorder := Record(System{})
	recorder.LookupEnv("KNEE_READ")
	if _, err := Data("@" + path).Read(recorder); err != nil {
		t.Fatal(err)
	}

	var replay Recorded
	sent, _ := json.Marshal(recorder.Recorded)
	if err := json.Unmarshal(sent, &replay); err != nil {
		t.Fatal(err)
	}
	for data, want := range map[Data]string{Data("@" + path): "\x00hello", "@@me": "@me", "plain": "plain"} {
		if got, err := data.Read(replay); string(got) != want || err != nil {
			t.Errorf("%s gave %q, %v", data, got, err)
		}
	}
	if value, _ := replay.LookupEnv("KNEE_READ"); value != "yes" {
		t.Errorf("the variable that was read is %q", value)
	}
	if _, ok := replay.LookupEnv("KNEE_UNREAD"); ok {
		t.Error("a variable that nobody read was passed on")
	}
	if _, err := File("option.go").Read(replay); err == nil || !strings.Contains(err.Error(), "cannot read option.go") {
		t.Errorf("a file that nobody read gave %v", err)
	}
}

func TestSuggest(t *testing.T) {
	names := []string{"run", "demo", "duration", "connections", "spawn-rate", "rate"}
	for word, want := range map[string]string{
		"dmeo": "demo", "conections": "connections", "Rate": "rate", "spawn": "spawn-rate", "rnu": "run", "banana": "", "x": "",
	} {
		if got := Suggest(word, names); got != want {
			t.Errorf("%s suggests %q, want %q", word, got, want)
		}
	}
}

func TestDecode(t *testing.T) {
	for _, data := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, err := Decode([]byte(data)); got != "é\n" || err != nil {
			t.Errorf("%q gave %q, %v", data, got, err)
		}
	}
	for data, want := range map[string]string{
		"a\n\xe9\n": "line 2 ", "\ufeffa\nb\n\xe9": "line 3 ", "a\x00\n\x00": "line 1 ", strings.Repeat("é\n", 9999) + "\xe9x": "line 10000 ",
	} {
		if _, err := Decode([]byte(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %s", data, err, want)
		}
	}
}

func TestReadText(t *testing.T) {
	in := Recorded{Files: map[string][]byte{"notepad": []byte("\xef\xbb\xbfkey"), "powershell": []byte("\xff\xfek\x00e\x00y\x00"), "latin": []byte("a\n\xe9")}}
	for data, want := range map[Data]string{"@notepad": "key", "@powershell": "key", "key": "key", "@@key": "@key"} {
		if got, err := data.ReadText(in); got != want || err != nil {
			t.Errorf("%s gave %q, %v", data, got, err)
		}
	}
	if _, err := Data("@latin").ReadText(in); err == nil || err.Error() != "latin line 2 is not UTF-8 text: save the file as UTF-8" {
		t.Errorf("got %v", err)
	}
}
