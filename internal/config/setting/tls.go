package setting

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
)

// TLS says how to secure the connections to one kind of server.
type TLS struct {
	// Enabled turns TLS on. Default: off. The server's certificate is always verified.
	Enabled bool `key:"enabled"`
	// CAFile is a PEM file of the only authorities to trust. Default: the system's.
	CAFile string `key:"ca_file"`
	// CertFile and KeyFile are the client's PEM certificate and key, for mutual TLS.
	CertFile string `key:"cert_file"`
	KeyFile  string `key:"key_file"`
	// ServerName is the name to expect in every certificate. Default: the host that is
	// dialled, which fails when a cluster announces IP addresses and certificates hold names.
	ServerName string `key:"server_name"`
}

// Config reads the files. It returns nil when TLS is off. An error is a *Error whose key
// lacks the section, as in tls.ca_file; ConfigAt gives the whole key.
func (t TLS) Config() (*tls.Config, error) { return t.ConfigAt("tls") }

// ConfigAt is Config for the settings under key, such as kafka.tls.
func (t TLS) ConfigAt(key string) (*tls.Config, error) {
	if !t.Enabled {
		if t != (TLS{}) {
			return nil, Errorf(key+".enabled", "is false although other TLS keys are set; set it to true, or empty them")
		}
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := readPEM(key+".ca_file", t.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, Errorf(key+".ca_file", "%s holds no PEM certificate; convert a JKS, PKCS #12 or DER file first", t.CAFile)
		}
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	cert, err := readPEM(key+".cert_file", t.CertFile)
	if err != nil {
		return nil, err
	}
	private, err := readPEM(key+".key_file", t.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, private)
	if err != nil {
		return nil, Errorf(key+".key_file", "must be the unencrypted PEM key of cert_file: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

func readPEM(key, path string) ([]byte, error) {
	if path == "" {
		return nil, Errorf(key, "is missing; mutual TLS needs both cert_file and key_file")
	}
	if strings.Contains(path, "-----BEGIN") {
		return nil, Errorf(key, "must be the path of a PEM file, not its contents")
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, Errorf(key, "%w", err)
	}
	return pem, nil
}

// TLSRefused reports whether err is a failed handshake that a retry will not fix: one side
// refused the other's certificate, or the server does not speak TLS.
func TLSRefused(err error) bool {
	var (
		untrusted *tls.CertificateVerificationError
		plain     tls.RecordHeaderError
	)
	if errors.As(err, &untrusted) || errors.As(err, &plain) {
		return true
	}
	// crypto/tls reports the peer's alert only in this shape.
	var op *net.OpError
	return errors.As(err, &op) && op.Op == "remote error" && !strings.Contains(op.Err.Error(), "internal error")
}
