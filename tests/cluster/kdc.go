package cluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// Realm is the realm of every KDC.
const Realm = "PROMTSD.TEST"

// KDC is a throwaway MIT Kerberos server, from Debian's krb5-kdc, krb5-admin-server and krb5-user.
type KDC struct {
	*Process
	// Dir holds its files, and Config is the krb5.conf for its clients.
	Dir, Config string
}

const krb5Conf = `[libdefaults]
 default_realm = %[1]s
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 rdns = false
 udp_preference_limit = 1
[realms]
 %[1]s = {
  kdc = %[2]s
 }
`

const kdcConf = `[kdcdefaults]
 kdc_listen = %[2]s
 kdc_tcp_listen = %[2]s
[realms]
 %[1]s = {
  database_name = %[3]s/principal
  key_stash_file = %[3]s/stash
  max_life = 10h
  max_renewable_life = 7d
  supported_enctypes = aes256-sha1:normal aes128-sha1:normal aes256-sha2:normal aes128-sha2:normal
  default_principal_flags = +preauth
 }
[logging]
 kdc = STDERR
`

// StartKDC makes a realm and serves it. The server gets the further variables, given as NAME=VALUE.
func StartKDC(environment ...string) (*KDC, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	// The KDC listens for UDP too, and so takes over the claim on its port.
	claim, _ := claimedPorts.LoadAndDelete(port)
	if err := claim.(net.PacketConn).Close(); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kdc-")
	if err != nil {
		return nil, err
	}
	k := &KDC{Dir: dir, Config: filepath.Join(dir, "krb5.conf")}
	k.Process = newProcess("kdc", dir, k.command(slices.Concat(environment, []string{"/usr/sbin/krb5kdc", "-n"})...)...)
	k.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", loopback(port))
		if err != nil {
			return err
		}
		return conn.Close()
	}
	err = writeFiles(dir, map[string]string{
		"krb5.conf": fmt.Sprintf(krb5Conf, Realm, loopback(port)),
		"kdc.conf":  fmt.Sprintf(kdcConf, Realm, loopback(port), dir),
	})
	if err == nil {
		err = k.run("/usr/sbin/kdb5_util", "create", "-s", "-P", "throwaway")
	}
	if err == nil {
		err = k.Restart()
	}
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *KDC) command(args ...string) []string {
	profile := filepath.Join(k.Dir, "kdc.conf")
	return append([]string{"env", "KRB5_CONFIG=" + k.Config, "KRB5_KDC_PROFILE=" + profile}, args...)
}

func (k *KDC) run(args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	command := k.command(args...)
	_, err := output(exec.CommandContext(ctx, command[0], command[1:]...))
	return err
}

// Admin runs a command of kadmin.
func (k *KDC) Admin(args ...string) error {
	return k.run(append([]string{"/usr/sbin/kadmin.local"}, args...)...)
}

// Add makes a principal, with options for kadmin's addprinc, and returns the path of its keytab.
func (k *KDC) Add(principal string, options ...string) (string, error) {
	if err := k.Admin(slices.Concat([]string{"addprinc", "-randkey"}, options, []string{principal})...); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(k.Dir, "keytab-")
	if err != nil {
		return "", err
	}
	keytab := filepath.Join(dir, "keytab")
	return keytab, k.Admin("ktadd", "-norandkey", "-k", keytab, principal)
}

// Kinit logs in with a keytab, into the file of a cache.
func (k *KDC) Kinit(principal, keytab, cache string, options ...string) error {
	return k.run(slices.Concat([]string{"kinit", "-k", "-t", keytab, "-c", "FILE:" + cache}, options, []string{principal})...)
}

// Close kills the server and removes its files.
func (k *KDC) Close() {
	k.Kill()
	_ = os.RemoveAll(k.Dir) // What stays behind is in the temporary folder.
}
