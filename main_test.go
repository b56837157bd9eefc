package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// The list may leave out the packages in a nested internal folder, which have few users.
func TestTheArchitecturePageListsTheFolders(t *testing.T) {
	page, err := os.ReadFile("docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	list := regexp.MustCompile("(?s)```text\n(.*?)```").FindStringSubmatch(string(page))[1]
	listed, parents := map[string]bool{".": true}, []string{}
	for _, line := range regexp.MustCompile(`(?m)^( *)(\w+)/`).FindAllStringSubmatch(list, -1) {
		parents = append(parents[:len(line[1])/2], line[2])
		folder := path.Join(parents...)
		listed[folder] = true
		if _, err := os.Stat(folder); err != nil {
			t.Errorf("docs/architecture.md lists %s, which does not exist", folder)
		}
	}
	err = fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || name != "." && name[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) == ".go":
			folder := path.Dir(name)
			if owner, _, nested := strings.Cut(folder, "/internal/"); nested {
				folder = owner + "/internal"
			}
			if !listed[folder] {
				listed[folder] = true
				t.Errorf("docs/architecture.md does not list %s", folder)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
