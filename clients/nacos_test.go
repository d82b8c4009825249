package clients_test

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
)

// nacosService stands in for a Nacos server. It holds files by "namespace:group:dataId". Nacos
// speaks gRPC, in which each message is the name of a type and a body of JSON.
type nacosService map[string]string

// The protobuf fields of Nacos's Payload and Metadata, and of Any.
const payloadMetadata, payloadBody, metadataType, anyValue = 2, 3, 3, 2

// start returns the address of the gRPC port.
func (n nacosService) start(t *testing.T) string {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /Request/request", n.serveRequest)
	// The server would push changes on this stream.
	routes.HandleFunc("POST /BiRequestStream/requestBiStream", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	})
	server := httptest.NewUnstartedServer(routes)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (n nacosService) serveRequest(w http.ResponseWriter, r *http.Request) {
	const frameHeader = 5
	frame, err := io.ReadAll(r.Body)
	if err != nil || len(frame) < frameHeader {
		return
	}
	request := frame[frameHeader:]
	kind, reply := n.answer(string(field(field(request, payloadMetadata), metadataType)),
		gjson.ParseBytes(field(field(request, payloadBody), anyValue)))
	body, _ := json.Marshal(reply)
	payload := append(wrap(payloadMetadata, wrap(metadataType, []byte(kind))), wrap(payloadBody, wrap(anyValue, body))...)
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Trailer", "Grpc-Status")
	_, _ = w.Write(append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(payload))), payload...))
	w.Header().Set("Grpc-Status", "0")
}

func (n nacosService) answer(kind string, request gjson.Result) (string, map[string]any) {
	reply := map[string]any{"resultCode": 200}
	switch kind {
	case "ServerCheckRequest":
		reply["connectionId"] = "1"
	case "ConfigBatchListenRequest":
		return "ConfigChangeBatchListenResponse", reply
	case "ConfigQueryRequest":
		content, found := n[request.Get("tenant").Str+":"+request.Get("group").Str+":"+request.Get("dataId").Str]
		reply["content"], reply["md5"] = content, fmt.Sprintf("%x", md5.Sum([]byte(content)))
		if !found {
			reply = map[string]any{"resultCode": 500, "errorCode": 300}
		}
	}
	return strings.TrimSuffix(kind, "Request") + "Response", reply
}

func field(message []byte, want protowire.Number) []byte {
	for {
		number, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if number == want {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return value
		}
		message = message[size:]
	}
}

func wrap(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}
