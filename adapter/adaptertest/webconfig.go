package adaptertest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// WebConfig is a web configuration with TLS for 127.0.0.1 and one user.
type WebConfig struct {
	File, CertificateFile string
	Roots                 *x509.CertPool
	// Login is USER:PASSWORD.
	Login string
}

// NewWebConfig writes the files to a temporary folder.
func NewWebConfig(t testing.TB) WebConfig {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("opensesame"), bcrypt.MinCost)
	require.NoError(t, err)

	dir := t.TempDir()
	const tlsConfig = "tls_server_config: {cert_file: cert.pem, key_file: key.pem}\n"
	files := map[string][]byte{
		"cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		"key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"web.yml":  []byte(tlsConfig + "basic_auth_users:\n  writer: " + string(hash) + "\n"),
	}
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	config := WebConfig{filepath.Join(dir, "web.yml"), filepath.Join(dir, "cert.pem"), x509.NewCertPool(), "writer:opensesame"}
	config.Roots.AppendCertsFromPEM(files["cert.pem"])
	return config
}
