package testrig

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const noSources = `<configuration><packageSources><clear/></packageSources></configuration>`

// Dotnet builds the project in a directory, without a network, and returns the
// command that runs it. A build is kept until one of the project's files changes.
func Dotnet(t testing.TB, project string, args ...string) *exec.Cmd {
	t.Helper()
	dotnet := Need(t, "dotnet", "the .NET 10 SDK with ASP.NET Core, and put dotnet on PATH")
	if sdks, _ := exec.Command(dotnet, "--list-sdks").Output(); !bytes.Contains(append([]byte("\n"), sdks...), []byte("\n10.")) {
		Missing(t, "version 10 of dotnet", "the .NET 10 SDK with ASP.NET Core")
	}
	dir, unlock, err := buildDir("dotnet", dotnet+contents(t, project))
	Check(t, err)
	defer unlock()

	env := append(os.Environ(), "DOTNET_CLI_HOME="+dir, "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_NOLOGO=1",
		"DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1", "DOTNET_GENERATE_ASPNET_CERTIFICATE=0",
		"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics=0", "DOTNET_LTTNG=0",
		"DOTNET_hostBuilder__reloadConfigOnChange=false")
	source, out := filepath.Join(dir, "source"), filepath.Join(dir, "out")
	if _, err := os.Stat(out); err != nil {
		Check(t, os.RemoveAll(source))
		Check(t, os.CopyFS(source, os.DirFS(project)))
		Check(t, os.WriteFile(filepath.Join(source, "nuget.config"), []byte(noSources), 0o600))
		cmd := exec.Command(dotnet, "build", "--configuration", "Release", "--disable-build-servers", "--output", out+".new",
			"-p:AssemblyName=peer", "-p:UseAppHost=false", "-p:NuGetAudit=false", "-p:RunAnalyzers=false")
		cmd.Dir, cmd.Env = source, env
		Check(t, build(cmd))
		Check(t, os.Rename(out+".new", out))
	}
	cmd := exec.Command(dotnet, append([]string{filepath.Join(out, "peer.dll")}, args...)...)
	cmd.Dir, cmd.Env = out, env
	return cmd
}

// contents joins the names and contents of the files under a directory.
func contents(t testing.TB, dir string) string {
	t.Helper()
	var all strings.Builder
	Check(t, filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.WriteString(entry.Name() + "\x00" + string(data) + "\x00")
		return err
	}))
	return all.String()
}

// Node returns the command that runs a script which may require the packages in
// .ci/npm-packages.
func Node(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	node := Need(t, "node", "the nodejs package")
	list, err := os.ReadFile(filepath.Join(Root(t), ".ci", "npm-packages"))
	Check(t, err)
	prefix := filepath.Join(cacheRoot(), "npm")
	modules := filepath.Join(prefix, "node_modules")
	for spec := range strings.FieldsSeq(string(list)) {
		name := spec[:strings.LastIndex(spec, "@")]
		if _, err := os.Stat(filepath.Join(modules, name)); err != nil {
			Missing(t, name, "it with: npm install --prefix "+prefix+" $(cat .ci/npm-packages)")
		}
	}
	cmd := exec.Command(node, append([]string{script}, args...)...)
	cmd.Env = append(os.Environ(), "NODE_PATH="+modules)
	return cmd
}

// StartPeer starts a server of [Node] or [Dotnet] whose first argument is its port, and returns its address.
func StartPeer(t testing.TB, command func(testing.TB, string, ...string) *exec.Cmd, source string, args ...string) string {
	t.Helper()
	port := Port(t)
	Start(t, command(t, source, append([]string{strconv.Itoa(port)}, args...)...)).WaitListening(Addr(port))
	return Addr(port)
}
