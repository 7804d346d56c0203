package manager_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/recorder"
	"github.com/vane/vane/pkg/webhook"
)

type webhookFunc struct {
	webhook.Server
	run manager.RunnableFunc
}

func (w webhookFunc) Start(ctx context.Context) error { return w.run(ctx) }

func TestEventsRecordedDuringTheStopArrive(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	m := newManager(t, testenv.Config(t), electing(ns))
	second, err := cluster.New(testenv.Config(t))
	must(t, err)
	must(t, m.Add(second))

	want := []string{"became leader", "stopped leading"}
	recordsLast := func(who string) manager.RunnableFunc {
		providers := map[string]recorder.Provider{who + " in the first cluster": m, who + " in the second cluster": second}
		for note := range providers {
			want = append(want, note, "core: "+note)
		}
		return func(ctx context.Context) error {
			<-ctx.Done()
			subject := &corev1.ObjectReference{Kind: "ConfigMap", Namespace: ns, Name: "settings"}
			for note, p := range providers {
				p.GetEventRecorder("test").Eventf(subject, nil, "Normal", "Stopping", "Stop", "%s", note)
				p.GetEventRecorderFor("test").Event(subject, "Normal", "Stopping", "core: "+note) //nolint:staticcheck // Deprecated, but under test.
			}
			return nil
		}
	}
	must(t, m.Add(recordsLast("the leader")))
	must(t, m.Add(everywhere{recordsLast("a replica")}))
	must(t, m.Add(webhookFunc{webhook.NewServer(webhook.Options{}), recordsLast("a webhook")}))
	run := start(t, m)
	await(t, "the election", m.Elected())
	must(t, run.stop(t))

	var events corev1.EventList
	must(t, direct(t).List(t.Context(), &events, client.InNamespace(ns)))
	for _, note := range want {
		if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.HasSuffix(e.Message, note) }) {
			t.Errorf("no event says %q", note)
		}
	}
	if len(events.Items) != len(want) {
		t.Errorf("%d events are stored, want %d", len(events.Items), len(want))
	}
}

func TestEventsThatHangNeitherKeepTheLeaseNorFailTheStop(t *testing.T) {
	t.Parallel()
	ns := testenv.Namespace(t)
	opts := electing(ns)
	opts.GracefulShutdownTimeout = new(3 * time.Second) // less than a flush may take
	m := newManager(t, stalling(t, func(req *http.Request) bool { return strings.HasSuffix(req.URL.Path, "/events") }), opts)
	run := start(t, m)
	await(t, "the election", m.Elected())
	must(t, run.stop(t))
	if leader := holder(t, ns); leader != "" {
		t.Errorf("%s still holds the lease", leader)
	}
}
