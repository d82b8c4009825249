package setting

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSize(t *testing.T) {
	for text, want := range map[string]Size{
		"256MiB": 256 << 20, "256 mib": 256 << 20, "1.5GiB": 3 << 29, "2Gi": 2 << 30, "10MB": 10_000_000, "4097": 4097,
	} {
		var got, again Size
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%s = %d, %v; want %d", text, got, err, want)
		}
		if err := again.UnmarshalText([]byte(want.String())); err != nil || again != want {
			t.Errorf("%s reads back as %d, %v", want, again, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1MiB", "512m", "1,5GiB", "1.2.3", "99999999TiB", "NaN"} {
		var got Size
		if got.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestSecretIsRedacted(t *testing.T) {
	held := struct{ Password Secret }{"hunter2"}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb, held)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "all", held, "one", held.Password)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "all", held, "one", held.Password)
	if strings.Contains(out.String(), "hunter2") || strings.Count(out.String(), "[redacted]") != 10 {
		t.Error(out.String())
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	dial := func(settings TLS) error {
		config, err := settings.Config()
		if err != nil {
			t.Fatal(err)
		}
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), config)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if err := dial(TLS{Enabled: true, CAFile: ca}); err != nil {
		t.Error(err)
	}
	for _, wrong := range []TLS{{Enabled: true}, {Enabled: true, CAFile: ca, ServerName: "other.invalid"}} {
		if err := dial(wrong); !TLSRefused(err) {
			t.Errorf("%+v: %v is not a refusal", wrong, err)
		}
	}
	for wrong, key := range map[TLS]string{
		{CAFile: ca}:                                                 "tls.enabled",
		{Enabled: true, CAFile: ca + "x"}:                            "tls.ca_file",
		{Enabled: true, CAFile: "tls.go"}:                            "tls.ca_file",
		{Enabled: true, KeyFile: ca}:                                 "tls.cert_file",
		{Enabled: true, CertFile: ca, KeyFile: ca}:                   "tls.key_file",
		{Enabled: true, CertFile: ca, KeyFile: "-----BEGIN hunter2"}: "tls.key_file",
	} {
		var got *Error
		if _, err := wrong.Config(); !errors.As(err, &got) || got.Key != key || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v, want an error for %s", wrong, err, key)
		}
	}
}
