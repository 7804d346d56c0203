package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
)

const (
	slow    = "The operator is slow to answer. It may be busy, or frozen."
	offline = "The operator doesn't answer. Has it stopped, or has the port-forward?"
	paused  = "Updates are paused."
	resumed = "Updates have resumed."
)

// forward stands where a port-forward would. While it is held, it takes requests and answers
// none, as the socket of a frozen process does.
type forward struct {
	url  string
	gate atomic.Pointer[chan struct{}]
}

func forwardTo(t *testing.T, o *operator) *forward {
	f := &forward{}
	f.hold()()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: o.address})
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		select {
		case <-*f.gate.Load():
			proxy.ServeHTTP(w, req)
		case <-req.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// hold keeps back the requests that come from now on, until release is called.
func (f *forward) hold() (release func()) {
	gate := make(chan struct{})
	f.gate.Store(&gate)
	return sync.OnceFunc(func() { close(gate) })
}

// listen returns what a screen reader has been told since it was called.
func (b *browser) listen() (told func() []string) {
	evaluate[bool](b, `window.told = [];
		for (const region of document.querySelectorAll("[role=status], [role=alert], [aria-live]")) {
			new MutationObserver(() => told.push(region.textContent)).observe(region, { subtree: true, childList: true, characterData: true });
		}
		true`)
	return func() []string { return evaluate[[]string](b, "told") }
}

// seesAgeGrow returns the figures' age in seconds, once it has counted on.
func (b *browser) seesAgeGrow() int {
	b.t.Helper()
	const age = `Number(document.body.innerText.match(/figures are (\d+) s old/)?.[1])`
	b.until("the figures have an age", age+" >= 0")
	b.until("the figures get older", fmt.Sprint(age, " > ", evaluate[int](b, age)))
	return evaluate[int](b, age)
}

// seesWarningFromAnywhere checks that the warning is in view, and on top, wherever the page is scrolled to.
func (b *browser) seesWarningFromAnywhere() {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		do(b, chromedp.EmulateViewport(width, 400))
		if !evaluate[bool](b, `[0, 200, 1e6].every(y => {
			scrollTo(0, y);
			return scrollY >= Math.min(y, 200) && [...document.querySelectorAll("#warning > *")].every(part =>
				[...part.getClientRects()].every(box => document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2) === part));
		})`) {
			b.t.Errorf("in a window of %d pixels, the warning is not always in view", width)
		}
	}
}

// setWindow minimizes the window, which hides the page as another tab would, or shows it again.
func (b *browser) setWindow(state cdpbrowser.WindowState) {
	b.t.Helper()
	window, err := chromedp.Call(b.ctx, cdpbrowser.GetWindowForTarget, cdpbrowser.GetWindowForTargetParams{})
	must(b.t, err)
	_, err = chromedp.Call(b.ctx, cdpbrowser.SetWindowBounds, cdpbrowser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &cdpbrowser.Bounds{WindowState: state}})
	must(b.t, err)
	b.until("the page is "+string(state), fmt.Sprint("document.hidden === ", state == cdpbrowser.WindowStateMinimized))
}

func startConfigMapOperator(t *testing.T, namespace string, options ctrl.Options) *operator {
	o := startIn(t, namespace, testenv.Config(t), options)
	must(t, ctrl.NewControllerManagedBy(o).For(&corev1.ConfigMap{}).Complete(succeed))
	return o
}

func TestAFrozenOperatorGetsOneWarningWithAnAge(t *testing.T) {
	o := startConfigMapOperator(t, testenv.Namespace(t), ctrl.Options{})
	f := forwardTo(t, o)
	b := open(t, f.url)
	b.sees("Live", "Cached objects 0")

	thaw := f.hold()
	b.sees("Delayed", slow)
	told := b.listen()
	b.seesAgeGrow()

	// An operator whose every answer is slow has its figures shown, and the warning stays.
	o.create(t, "first")
	testenv.Eventually(t, "the object is cached", func() bool {
		var list corev1.ConfigMapList
		return o.GetClient().List(t.Context(), &list) == nil && len(list.Items) == 1
	})
	thawForGood := f.hold()
	thaw()
	b.sees("Cached objects 1", "Delayed")
	b.seesWarningFromAnywhere()
	if said := told(); len(said) > 0 {
		t.Errorf("after the warning, a screen reader was told %q", said)
	}
	b.looksRight("liveness-delayed")

	thawForGood()
	b.sees("Live")
	b.seesNo("s old")
	if said := told(); !slices.Contains(said, resumed) {
		t.Errorf("of the recovery, a screen reader was told %q", said)
	}
}

func TestThePageOutlivesItsOperator(t *testing.T) {
	o := startConfigMapOperator(t, testenv.Namespace(t), ctrl.Options{})
	o.create(t, "before")
	b := open(t, o.url)
	b.sees("Live", "configmap OK")
	b.click("configmap")
	b.sees("/before OK")

	o.stop()
	b.sees("Offline", offline, "/before OK")
	told := b.listen()
	b.seesAgeGrow()
	b.seesWarningFromAnywhere()
	b.looksRight("liveness-offline")
	b.click("/before")
	b.sees("This is still the previous page")
	if said := told(); len(said) > 0 {
		t.Errorf("after the warning, a screen reader was told %q", said)
	}

	startConfigMapOperator(t, o.namespace, ctrl.Options{InspectBindAddress: o.address})
	b.sees("Live", "ConfigMap before", "Succeeded")
	b.seesNo("s old")
}

func TestAPausedOrHiddenPageIsNotTakenForALiveOne(t *testing.T) {
	o := startConfigMapOperator(t, testenv.Namespace(t), ctrl.Options{})
	b := open(t, o.url)
	b.sees("Live", "Cached objects 0")

	b.click("Live")
	b.sees("Paused", paused)
	o.create(t, "first")
	b.seesAgeGrow()
	b.seesWarningFromAnywhere()
	b.looksRight("liveness-paused")
	b.sees("Cached objects 0")
	b.click("Objects")
	b.sees("/first OK", paused)
	b.click("Paused")
	b.sees("Live")

	// Old figures are not live, but the operator is not to blame for them.
	b.setWindow(cdpbrowser.WindowStateMinimized)
	b.seesNo("Live")
	o.create(t, "second")
	evaluate[bool](b, `document.addEventListener("visibilitychange", () => (window.onReturn = document.body.innerText)); true`)
	b.setWindow(cdpbrowser.WindowStateNormal)
	if text := evaluate[string](b, "onReturn"); !strings.Contains(text, "Updating") || strings.Contains(text, "The operator") {
		t.Errorf("back from the background, the page says: %s", text)
	}
	b.sees("Live", "/second OK")
}
