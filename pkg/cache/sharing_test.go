package cache_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
)

func TestClustersShareADictionaryButNotForSecrets(t *testing.T) {
	const clusters, objects = 12, 3
	config, namespace := testenv.Config(t), testenv.Namespace(t)
	server, err := client.New(config, client.Options{})
	testenv.Must(t, err)
	var common string
	for range 150 {
		common += rand.Text()
	}
	text := common + strings.Repeat("-", 1000)
	for i := range objects {
		named := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("unrelated", i)}
		testenv.Must(t, server.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"text": text}}))
		testenv.Must(t, server.Create(t.Context(), &corev1.Secret{ObjectMeta: named, StringData: map[string]string{"text": text}}))
	}

	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	var last cluster.Cluster
	for i := range clusters {
		c, err := cluster.New(config, func(o *cluster.Options) {
			o.Name, o.Cache.DefaultFieldSelector = fmt.Sprint(namespace, i), fields.OneTermEqualSelector("metadata.namespace", namespace)
		})
		testenv.Must(t, err)
		running.Go(func() { _ = c.Start(t.Context()) })
		c.GetCache().WaitForCacheSync(t.Context())
		var configMap corev1.ConfigMap
		var secret corev1.Secret
		key := client.ObjectKey{Namespace: namespace, Name: "unrelated0"}
		testenv.Must(t, errors.Join(c.GetClient().Get(t.Context(), key, &configMap), c.GetClient().Get(t.Context(), key, &secret)))
		if configMap.Data["text"] != text || string(secret.Data["text"]) != text {
			t.Fatalf("cluster %d reads other text than was written", i)
		}
		last = c
	}
	for _, inf := range last.GetCache().(hooks.Cache).Informers() {
		if shares := inf.Bytes() < objects*len(common)/2; shares != (inf.Kind().Kind == "ConfigMap") {
			t.Errorf("the last cluster's %ss take %d bytes", inf.Kind().Kind, inf.Bytes())
		}
	}
}
