package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/testing/testapi"
	"github.com/vane/vane/pkg/client"
)

// upheaval is a fault of the replicas. It returns once namespaces have moved.
type upheaval struct {
	name  string
	cause func(*deployment, context.Context) error
	// extra leaves it out of the first two rounds, which are all that a short run has.
	extra bool
}

var upheavals = []upheaval{
	{name: "join and stop", cause: (*deployment).replace},
	{name: "leader's crash", cause: func(d *deployment, ctx context.Context) error { return d.crash(ctx, d.pick(true)) }},
	{name: "cut-off", cause: (*deployment).cutOff},
	{name: "new namespaces", cause: (*deployment).grow},
	{name: "follower's crash", cause: func(d *deployment, ctx context.Context) error { return d.crash(ctx, d.pick(false)) }, extra: true},
	{name: "rollout", cause: (*deployment).rollOut, extra: true},
}

// replace has a replica join, and then stops the oldest in order. Until the newcomer is at
// work, half of the tenants have a reconcile that doesn't return, and so must stay.
func (d *deployment) replace(ctx context.Context) error {
	for _, r := range d.live {
		r.stalling.Store(true)
	}
	if err := errors.Join(d.awaitShares(ctx, replicas+1), pause(ctx, pulseTime)); err != nil {
		return err
	}
	for _, r := range d.live {
		r.stalling.Store(false)
	}
	if err := pause(ctx, time.Duration(d.random.Int64N(int64(2*time.Second)))); err != nil {
		return err
	}
	d.stopOldest()
	return d.awaitWork(ctx)
}

func (d *deployment) stopOldest() {
	d.live[0].cancel()
	d.retire(d.live[0])
}

// rollOut replaces all replicas without waiting for any, so that moves overtake each other.
func (d *deployment) rollOut(ctx context.Context) error {
	for range replicas {
		if err := errors.Join(d.startReplica(ctx), pause(ctx, time.Duration(d.random.Int64N(int64(3*time.Second))))); err != nil {
			return err
		}
		d.stopOldest()
	}
	return d.awaitWork(ctx)
}

// isolate keeps all that r sends from the server, and returns when the others have taken its namespaces.
func (d *deployment) isolate(ctx context.Context, r *replica, then func()) (mend func(), _ error) {
	mend = r.network.impose(rates{drop: 1})
	r.network.detainWatches()()
	then()
	d.retire(r)
	return mend, d.awaitShares(ctx, replicas-1)
}

// crash ends a replica without a word to the server. Another joins after the take-over.
func (d *deployment) crash(ctx context.Context, r *replica) error {
	r.crashed.Store(true)
	if _, err := d.isolate(ctx, r, r.cancel); err != nil {
		return err
	}
	return d.awaitWork(ctx)
}

// cutOff has a follower lose its namespaces, and come back with what its cache had then.
func (d *deployment) cutOff(ctx context.Context) error {
	r := d.pick(false)
	mend, err := d.isolate(ctx, r, func() {})
	if err != nil {
		return err
	}
	mend()
	d.live = append(d.live, r)
	return d.awaitWork(ctx)
}

// grow adds tenants that no assignment has seen.
func (d *deployment) grow(ctx context.Context) error {
	for range 5 {
		namespace := tenant(d.tenants)
		w := &testapi.Widget{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: widgetName(0)}, Spec: testapi.WidgetSpec{Color: colors[0], Replicas: 1}}
		for _, obj := range []client.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, w, landmark(namespace)} {
			if err := d.changer.client.Create(ctx, obj); err != nil {
				return err
			}
		}
		d.tenants++
	}
	return d.awaitWork(ctx)
}

// switchGate restarts the server with ShardedListAndWatch if it lacked that, and otherwise without.
func (d *deployment) switchGate(ctx context.Context) error {
	d.gate = !d.gate
	server := d.plane.APIServer
	server.Configure().Set("feature-gates", fmt.Sprintf("ShardedListAndWatch=%t", d.gate))
	kill(server)
	if err := server.Start(); err != nil {
		return err
	}
	return errors.Join(eventually(ctx, "the gate to take effect", patience, func() error {
		follows, err := d.server.followsShardSelectors(ctx)
		if err == nil && follows != d.gate {
			return fmt.Errorf("that the server follows a ShardSelector is %t", follows)
		}
		return err
	}), d.awaitWork(ctx))
}
