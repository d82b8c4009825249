package api

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func getPageFile(path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	pageHandler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func TestEveryFileThatThePageNamesIsServed(t *testing.T) {
	named := regexp.MustCompile(`(?:"ui/|from '\./)([\w.-]+)`)
	seen := map[string]bool{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		reply := getPageFile(queue[0])
		if reply.Code != http.StatusOK || !strings.Contains(reply.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Fatalf("%s: status %d, headers %v", queue[0], reply.Code, reply.Header())
		}
		for _, match := range named.FindAllStringSubmatch(reply.Body.String(), -1) {
			if !seen[match[1]] {
				seen[match[1]], queue = true, append(queue, "/ui/"+match[1])
			}
		}
	}
	entries, err := pageFiles.ReadDir("ui")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !seen[entry.Name()] && entry.Name() != "index.html" {
			t.Errorf("nothing uses %s", entry.Name())
		}
	}
}
