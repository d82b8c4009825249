package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// The logins of the secured servers. Neither may appear in any output.
const (
	rightPassword = "right-4cf1d0"
	wrongPassword = "wrong-9be27a"
)

// certificate is a generated one, and the paths of its PEM files.
type certificate struct {
	file, keyFile string
	parsed        *x509.Certificate
	key           *ecdsa.PrivateKey
}

// newCertificate makes a certificate for loopback. Without an issuer, it makes that of an
// authority.
func newCertificate(t *testing.T, name string, issuer *certificate) *certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	noError(t, err)
	dir := t.TempDir()
	c := &certificate{file: filepath.Join(dir, "cert.pem"), keyFile: filepath.Join(dir, "key.pem"), key: key}
	c.parsed = &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = c
	}
	der, err := x509.CreateCertificate(rand.Reader, c.parsed, issuer.parsed, key.Public(), issuer.key)
	noError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	noError(t, err)
	noError(t, os.WriteFile(c.file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	noError(t, os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return c
}

// trusted returns the settings that make a section trust this authority.
func (c *certificate) trusted(section string) []string {
	return []string{section + ".tls.enabled=true", section + ".tls.ca_file=" + c.file}
}

// presented returns the settings that make a section show this certificate.
func (c *certificate) presented(section string) []string {
	return []string{section + ".tls.cert_file=" + c.file, section + ".tls.key_file=" + c.keyFile}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	noError(t, err)
	return string(text)
}

// expectRefusal runs the consumer with each flag, where "" is none, and expects
// it to fail and say cause.
func expectRefusal(t *testing.T, s *apptest.Stack, cause string, flags ...string) {
	t.Helper()
	for _, flag := range flags {
		c := s.StartProcess(strings.Fields(flag)...)
		status := c.Process.Wait()
		_, last, _ := strings.Cut(c.Log(), "consumer: ")
		if status != 1 || !strings.Contains(last, cause) {
			t.Errorf("consumer %s: status %d, want 1 and %q", flag, status, cause)
		}
		expectNoPassword(t, c)
	}
}

func expectNoPassword(t *testing.T, c *apptest.Instance) {
	t.Helper()
	if log := c.Log(); strings.Contains(log, rightPassword) || strings.Contains(log, wrongPassword) {
		t.Errorf("a password is in the output:\n%s", log)
	}
}

func expectCheckPasses(t *testing.T, s *apptest.Stack) {
	t.Helper()
	if status := s.StartProcess("--check").Process.Wait(); status != 0 {
		t.Errorf("--check exited with status %d", status)
	}
}

func expectPost(t *testing.T, c *apptest.Instance, path, body string, want int) {
	t.Helper()
	if status, reply, err := c.Do("POST", path, body); status != want {
		t.Fatalf("POST %s: status %d, want %d: %s %v", path, status, want, reply, err)
	}
}
