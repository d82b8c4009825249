package clients_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
)

// apolloService stands in for Apollo's config service. It has one app.
type apolloService struct {
	url string

	mu         sync.Mutex
	namespaces map[string]map[string]string
	release    int64
	changed    chan struct{} // closed by the next release
}

func startApollo(t *testing.T, namespaces map[string]map[string]string) *apolloService {
	a := &apolloService{namespaces: namespaces, release: 1, changed: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /configs/{app}/{cluster}/{namespace}", a.serveNamespace)
	routes.HandleFunc("GET /notifications/v2", a.awaitRelease)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

// publish adds an item to the namespace "application".
func (a *apolloService) publish(key, value string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.namespaces["application"][key] = value
	a.release++
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *apolloService) serveNamespace(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = json.NewEncoder(w).Encode(map[string]any{
		"appId": r.PathValue("app"), "cluster": r.PathValue("cluster"), "namespaceName": r.PathValue("namespace"),
		"configurations": a.namespaces[r.PathValue("namespace")], "releaseKey": strconv.FormatInt(a.release, 10),
	})
}

func (a *apolloService) awaitRelease(w http.ResponseWriter, r *http.Request) {
	known := gjson.Get(r.FormValue("notifications"), `#(namespaceName=="application").notificationId`).Int()
	for {
		a.mu.Lock()
		release, changed := a.release, a.changed
		a.mu.Unlock()
		if release > known {
			_ = json.NewEncoder(w).Encode([]any{map[string]any{"namespaceName": "application", "notificationId": release}})
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}
