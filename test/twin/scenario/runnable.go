package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// There is no controller. An HTTP handler reports on the Widgets, and a runnable copies that
// report to a ConfigMap. Their reads start the informers, and one that fails ends the manager.
func init() {
	All["runnable"] = Scenario{
		Resources: []string{"widgets", "configmaps"},
		Setup: func(mgr ctrl.Manager, namespace string) error {
			if _, err := mgr.GetClient().IsObjectNamespaced(&widget{}); err != nil {
				return fmt.Errorf("is the CRD installed? %w", err)
			}
			return mgr.Add(manager.RunnableFunc(reporter{mgr.GetClient(), namespace}.run))
		},
		Change: changeWidget,
		Check: func(ctx context.Context, c client.Client) error {
			var stored corev1.ConfigMap
			want, err := report(ctx, c)
			if err := errors.Join(err, c.Get(ctx, client.ObjectKey{Name: "report"}, &stored)); err != nil {
				return err
			}
			return expect("the report", stored.Data["text"], want)
		},
	}
}

func report(ctx context.Context, c client.Client) (string, error) {
	var widgets widgetList
	err := c.List(ctx, &widgets)
	replicas := map[string]int32{}
	for _, w := range widgets.Items {
		replicas[w.Spec.Color] += w.Spec.Replicas
	}
	return fmt.Sprint(replicas), err
}

type reporter struct {
	client.Client
	namespace string
}

func (r reporter) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	text, err := report(req.Context(), r.Client)
	if outside(req.Context(), "an HTTP handler", err) != nil {
		text = err.Error()
	}
	_, _ = io.WriteString(w, text)
}

func (r reporter) run(ctx context.Context) error {
	server := httptest.NewServer(r)
	defer server.Close()
	for {
		stored := &corev1.ConfigMap{ObjectMeta: named(r.namespace, "report")}
		err := outside(ctx, "a runnable", r.Get(ctx, client.ObjectKeyFromObject(stored), stored))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		// After a failure the next tick tries again.
		if text, err := fetch(ctx, server.URL); err == nil && text != stored.Data["text"] {
			stored.Data = map[string]string{"text": text}
			_ = put(ctx, r.Client, stored)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(300 * time.Millisecond):
		}
	}
}

func fetch(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err
}
