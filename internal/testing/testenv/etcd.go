package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// registry is the prefix of the keys that hold Kubernetes' objects.
const registry = "/registry/"

// etcd is the URL of an etcd, which is spoken to through its JSON gateway.
type etcd string

type keyValue struct {
	Key      []byte `json:"key"`
	Value    []byte `json:"value,omitempty"`
	RangeEnd []byte `json:"range_end,omitempty"`
}

// objects returns every stored object by its key.
func (e etcd) objects() (map[string][]byte, error) {
	found, err := e.call("range", keyValue{Key: []byte(registry), RangeEnd: []byte(registry + "\xff")})
	objects := map[string][]byte{}
	for _, object := range found {
		objects[string(object.Key)] = object.Value
	}
	return objects, err
}

func (e etcd) put(key string, value []byte) error {
	_, err := e.call("put", keyValue{Key: []byte(key), Value: value})
	return err
}

func (e etcd) delete(key string) error {
	_, err := e.call("deleterange", keyValue{Key: []byte(key)})
	return err
}

// etcdClient keeps no connection, whose goroutines would count as a leak.
var etcdClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}

func (e etcd) call(method string, request keyValue) ([]keyValue, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	response, err := etcdClient.Post(string(e)+"/v3/kv/"+method, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("etcd: %s %s: %s: %s", method, request.Key, response.Status, text)
	}
	var reply struct{ Kvs []keyValue }
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.Kvs, err
}
