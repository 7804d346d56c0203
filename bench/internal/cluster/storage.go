package cluster

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/vane/vane/bench/internal/api"
	"github.com/vane/vane/bench/internal/desired"
	"github.com/vane/vane/bench/internal/generate"
	"github.com/vane/vane/bench/internal/protocol"
)

// podsPerNode sets how many nodes the Pods are spread over.
const podsPerNode = 30

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(desired.AddToScheme(s))
	return s
}()

// storage is how the API server keeps one kind in etcd.
type storage struct {
	generate.Kind
	gvk    schema.GroupVersionKind
	prefix string
	codec  runtime.Serializer
}

func storageOf(resource string, contents Contents) (storage, error) {
	builtIn := func(k generate.Kind, name string) storage {
		return storage{k, corev1.SchemeGroupVersion.WithKind(name), "/registry/" + resource + "/", protobuf.NewSerializer(scheme, scheme)}
	}
	switch resource {
	case protocol.Pods:
		nodes := 1 + contents.Objects/podsPerNode
		return builtIn(generate.Pods{Nodes: nodes, FirstNode: contents.member * nodes}, "Pod"), nil
	case protocol.Secrets:
		return builtIn(generate.Secrets{Size: contents.ValueSize, Text: contents.Text}, "Secret"), nil
	case protocol.ConfigMaps:
		return builtIn(generate.ConfigMaps{Size: contents.ValueSize}, "ConfigMap"), nil
	case protocol.Shards:
		codec := json.NewSerializerWithOptions(json.DefaultMetaFactory, scheme, scheme, json.SerializerOptions{})
		prefix := "/registry/" + api.GroupVersion.Group + "/" + resource + "/"
		return storage{generate.Shards{}, api.GroupVersion.WithKind("Shard"), prefix, codec}, nil
	}
	return storage{}, fmt.Errorf("unknown resource %q", resource)
}

func (s storage) key(obj generate.Object) string {
	return s.prefix + obj.GetNamespace() + "/" + obj.GetName()
}

func (s storage) encode(obj generate.Object) ([]byte, error) {
	obj.SetResourceVersion("")
	obj.GetObjectKind().SetGroupVersionKind(s.gvk)
	return runtime.Encode(s.codec, obj)
}

func (s storage) decode(stored []byte) (generate.Object, error) {
	obj, _, err := s.codec.Decode(stored, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("decoding a stored %s: %w", s.gvk.Kind, err)
	}
	return obj.(generate.Object), nil
}
