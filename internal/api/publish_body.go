package api

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// maxBodyBytes limits a body both as it is sent and once it is decompressed.
const maxBodyBytes = 16 << 20

var errBodyTooLarge = &failure{http.StatusRequestEntityTooLarge, "too_large", "the body is over 16 MiB uncompressed: send it in parts"}

// body returns the request's body, decompressed if its Content-Encoding is gzip.
func (c *call) body() ([]byte, error) {
	if c.r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	// This fails only for a writer without a connection, which cannot stall.
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(c.timeout))
	sent := http.MaxBytesReader(c.w, c.r.Body, maxBodyBytes)
	var body []byte
	var err error
	// Any other value is ignored, since some clients put their character set in this header.
	switch encoding := strings.ToLower(c.r.Header.Get("Content-Encoding")); encoding {
	case "gzip", "x-gzip":
		body, err = gunzip(sent)
	case "br", "compress", "deflate", "snappy", "zstd":
		return nil, badBody("the Content-Encoding is " + encoding + ", and only gzip is supported")
	default:
		if body, err = io.ReadAll(sent); bytes.HasPrefix(body, []byte("\x1f\x8b")) {
			return nil, badBody("the body is gzipped, so it needs the header Content-Encoding: gzip")
		}
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge || len(body) > maxBodyBytes:
		return nil, errBodyTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, badBody("the body did not arrive within http.query_timeout")
	case err != nil:
		return nil, badBody("the body cannot be read: " + err.Error())
	}
	return body, nil
}

// gunzip stops at the first byte past maxBodyBytes.
func gunzip(sent io.Reader) ([]byte, error) {
	plain, err := gzip.NewReader(sent)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(plain, maxBodyBytes+1))
}

func badBody(message string) error { return &failure{http.StatusBadRequest, "bad_body", message} }
