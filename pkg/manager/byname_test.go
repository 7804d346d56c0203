package manager_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/builder"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/manager"
	"github.com/vane/vane/pkg/reconcile"
)

func labelledSecret(ns, name, value string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: map[string]string{"value": value}}}
}

// secrets returns what the peer reads of the test's Secrets.
func (p *peer) secrets(ctx context.Context) string {
	var values []string
	for _, name := range []string{"changed", "created", "deleted", "entering", "leaving"} {
		var secret corev1.Secret
		switch err := p.GetClient().Get(ctx, keyNamed(p.ns, name), &secret); {
		case err == nil:
			values = append(values, name+"="+secret.Labels["value"])
		case !apierrors.IsNotFound(err):
			values = append(values, err.Error())
		}
	}
	return strings.Join(values, " ")
}

func TestSuccessorWithLaggingNamesSeesWhatTheLastHolderWrote(t *testing.T) {
	t.Parallel()
	const before, after = "changed=old deleted=old entering=old leaving=in", "changed=new created=new entering=in leaving=new"
	for _, c := range []struct{ sharded, labelled, crash bool }{
		{}, {crash: true}, {labelled: true}, {sharded: true}, {sharded: true, labelled: true},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			ns := testenv.Namespace(t)
			key := keyIn(ns, "k", false)
			createAll(t, ns, "old", key)
			for name, value := range map[string]string{"changed": "old", "deleted": "old", "entering": "old", "leaving": "in"} {
				must(t, direct(t).Create(t.Context(), labelledSecret(ns, name, value)))
			}
			join := func() (*peer, *builder.Builder) {
				p := newPeer(t, ns, func(o *manager.Options) {
					secrets := cache.ByObject{ByName: true}
					if c.labelled {
						secrets.Label = labels.Set{"value": "in"}.AsSelector()
					}
					o.Cache.ByObject, o.LeaderElectionReleaseOnCancel = map[client.Object]cache.ByObject{&corev1.Secret{}: secrets}, !c.crash
				})
				if c.sharded {
					return p, p.configMaps().TrackReads().Sharded()
				}
				return p, p.configMaps().TrackReads()
			}

			first, controller := join()
			requests, send := requestChannel(ns)
			first.runs(controller.WatchesRawSource(requests), reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				if first.note("read %s", first.secrets(ctx)); req.Name != key && len(first.noted("rewrote")) == 0 {
					writer := first.GetClient()
					first.note("rewrote: %v", errors.Join(
						writer.Update(ctx, labelledSecret(ns, "entering", "in")), writer.Update(ctx, labelledSecret(ns, "leaving", "new")),
						writer.Update(ctx, labelledSecret(ns, "changed", "new")), writer.Create(ctx, labelledSecret(ns, "created", "new")),
						writer.Delete(ctx, labelledSecret(ns, "deleted", ""))))
				}
				return reconcile.Result{}, nil
			})).awaitNote("read " + before)

			second, controller := join()
			second.runs(controller, reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
				second.note("read %s.", second.secrets(ctx))
				return reconcile.Result{}, nil
			})).awaitWarmth()
			if c.sharded {
				second.awaitNote(tookHalf)
			}
			// It has read them already, as a webhook or a key of its own would.
			if got := second.secrets(t.Context()); got != before {
				t.Fatalf("at first it reads %q", got)
			}

			release := second.tap.Hold("secrets")
			defer release()
			send(keyIn(ns, "go", false))
			first.awaitNote("rewrote: <nil>")
			if must(t, first.stop(t)); c.crash {
				patchLease(t, ns, `{"spec":{"leaseDurationSeconds":1}}`)
			}
			second.awaitNote("read ")
			if got := second.noted("read ")[0]; got != "read "+after+"." {
				t.Errorf("the successor has %s", got)
			}

			release()
			must(t, direct(t).Update(t.Context(), labelledSecret(ns, "changed", "later")))
			second.awaitNote("read changed=later")
		})
	}
}
