package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/internal/cache/slots"
	"github.com/vane/vane/internal/testing/testapi"
)

// server reaches the control plane past the faults, and with no client of Vane's.
type server struct {
	core *corev1client.CoreV1Client
	etcd *url.URL
}

func newServer(config *rest.Config, etcd *url.URL) (*server, error) {
	core, err := corev1client.NewForConfig(config)
	return &server{core, etcd}, err
}

func (s *server) snapshot(ctx context.Context) (*snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var truth snapshot
	get := func(into runtime.Object, path ...string) error {
		data, err := s.core.RESTClient().Get().AbsPath(path...).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, into)
	}
	parts, partsErr := s.core.ConfigMaps("").List(ctx, metav1.ListOptions{})
	pods, podsErr := s.core.Pods("").List(ctx, metav1.ListOptions{})
	err := errors.Join(partsErr, podsErr,
		get(&truth.widgets, "apis", testapi.GroupVersion.String(), "widgets"), get(&truth.secrets, "api/v1/secrets"))
	if err != nil {
		return nil, err
	}
	truth.parts, truth.pods = *parts, *pods
	return &truth, nil
}

// followsShardSelectors asks for the ConfigMaps of a range of hashes that has no namespace.
func (s *server) followsShardSelectors(ctx context.Context) (bool, error) {
	list, err := s.core.ConfigMaps("").List(ctx, metav1.ListOptions{ShardSelector: slots.Of(slots.Range{}).Selector()})
	return err == nil && len(list.Items) == 0, err
}

// revision returns etcd's current revision.
func (s *server) revision(ctx context.Context) (int64, error) {
	return s.askEtcd(ctx, "v3/maintenance/status", "{}")
}

// compact makes etcd forget what came before revision.
func (s *server) compact(ctx context.Context, revision int64) error {
	_, err := s.askEtcd(ctx, "v3/kv/compaction", fmt.Sprintf(`{"revision": %d, "physical": true}`, revision))
	return err
}

// advance raises etcd's revision, by a write of the key "soak", which Kubernetes doesn't read.
func (s *server) advance(ctx context.Context) error {
	_, err := s.askEtcd(ctx, "v3/kv/put", `{"key": "c29haw=="}`)
	return err
}

// askEtcd uses etcd's JSON gateway, whose every answer has the current revision.
func (s *server) askEtcd(ctx context.Context, path, request string) (revision int64, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.etcd.JoinPath(path).String(), strings.NewReader(request))
	if err != nil {
		return 0, err
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err
	}
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("etcd answered %s with %s: %s", path, resp.Status, data)
	}
	var answer struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	err = json.Unmarshal(data, &answer)
	return answer.Header.Revision, err
}
