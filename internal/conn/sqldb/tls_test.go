package sqldb_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// privateCertificate writes a self-signed certificate for 127.0.0.1, and its key.
func privateCertificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err = errors.Join(err,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	return certFile, keyFile
}

func TestMySQLTrustsAPrivateAuthority(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	testenv.Program(t, "mariadbd")
	cert, key := privateCertificate(t)
	server, err := local.StartMariaDB("--ssl-cert="+cert, "--ssl-key="+key)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	for options, want := range map[string]string{
		"ssl-ca=" + cert:          "cipher TLS_",
		"tls=true&ssl-ca=" + cert: "cipher TLS_",
		"tls=true":                "?ssl-ca=FILE",
		"ssl-ca=" + key:           "the option ssl-ca: " + key + " holds no PEM certificate",
		"ssl-cert=" + cert:        "needs both ssl-cert and ssl-key",
	} {
		var name, cipher string
		db, err := sqldb.Open(server.DSN + "?" + options)
		if err == nil {
			err = errors.Join(db.QueryRow("SHOW STATUS LIKE 'Ssl_cipher'").Scan(&name, &cipher), db.Close())
		}
		if got := fmt.Sprint("cipher ", cipher, ", ", sqldb.WithAdvice(err)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", options, got, want)
		}
	}
}
