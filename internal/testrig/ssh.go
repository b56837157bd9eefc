package testrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// StartSSH starts an sshd that allows no forwarding, and returns the command that
// reaches it under any name. Only "stranger" has no key.
func StartSSH(t testing.TB, dir string) string {
	sshd, keygen := Need(t, "sshd", "openssh-server"), Need(t, "ssh-keygen", "openssh-client")
	for _, key := range []string{"host", "user"} {
		if out, err := exec.Command(keygen, "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key)).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	if os.Geteuid() == 0 {
		_ = os.MkdirAll("/run/sshd", 0o755) // a privileged sshd insists on it
	}
	port := Port(t)
	server := WriteFile(t, "sshd.conf", fmt.Sprintf(`ListenAddress 127.0.0.1:%d
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/user.pub
SetEnv XDG_CACHE_HOME=%[2]s/remote HOME=%[2]s
PidFile none
StrictModes no
DisableForwarding yes
PasswordAuthentication no
KbdInteractiveAuthentication no
`, port, dir))
	Start(t, exec.Command(sshd, "-D", "-e", "-f", server)).WaitListening(Addr(port))
	return "ssh -F " + WriteFile(t, "ssh.conf", fmt.Sprintf(`Host !stranger *
IdentityFile %[2]s/user
Host *
HostName 127.0.0.1
Port %[1]d
IdentityAgent none
UserKnownHostsFile %[2]s/known
StrictHostKeyChecking accept-new
`, port, dir))
}
