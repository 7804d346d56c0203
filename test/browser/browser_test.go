// Package browser tests the inspector's page in headless Chromium.
package browser

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/go-logr/logr"

	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/log"
	"github.com/vane/vane/test/internal/chromium"
)

var screenshots = flag.String("screenshots", "", "save a picture of each view, in each scheme and width, in this `directory`")

const wide, narrow = 1280, 390

//go:embed contrast.js
var faintTexts string

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	testenv.Main(m)
}

var must = testenv.Must

// browser is a tab that fails the test if the page throws, breaks its
// content security policy, or asks for anything but the inspector's files.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *browser {
	ctx := chromium.Tab(t)
	must(t, chromedp.Listen(ctx, func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("the page threw: %v", e.ExceptionDetails)
		case *cdplog.EventEntryAdded:
			if e.Entry.Source == cdplog.EntrySourceSecurity {
				t.Errorf("the browser says: %s", e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, url+"/") || e.Request.Method != http.MethodGet {
				t.Errorf("the page sent %s %s", e.Request.Method, e.Request.URL)
			}
		}
	}))
	b := &browser{t, ctx}
	do(b, chromedp.Steps(chromedp.EmulateViewport(wide, 800), chromedp.Navigate(url)))
	return b
}

func do[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	must(b.t, err)
	return result
}

func evaluate[T any](b *browser, script string) T {
	b.t.Helper()
	return do(b, chromedp.Evaluate[T](script))
}

// until waits until an expression is true.
func (b *browser) until(what, expression string) {
	b.t.Helper()
	testenv.Eventually(b.t, what, func() bool { return evaluate[bool](b, "Boolean("+expression+")") })
}

func (b *browser) text() string {
	b.t.Helper()
	return strings.Join(strings.Fields(evaluate[string](b, "document.body.innerText")), " ")
}

// seesNo waits until the page's visible text has none of the phrases.
func (b *browser) seesNo(phrases ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("the page not to say %q", phrases), func() bool {
		text := b.text()
		return !slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
	})
}

// sees waits until the page's visible text has all the phrases.
func (b *browser) sees(phrases ...string) {
	b.t.Helper()
	text, seen := "", false
	defer func() {
		if !seen {
			b.t.Logf("the page says: %s", text)
		}
	}()
	testenv.Eventually(b.t, fmt.Sprintf("the page to say %q", phrases), func() bool {
		text = b.text()
		for _, phrase := range phrases {
			if !strings.Contains(text, phrase) {
				return false
			}
		}
		return true
	})
	seen = true
}

// control is an expression for the first link or button whose text ends so.
func control(text string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("a, button")].find(a => a.textContent.endsWith(%q))`, text)
}

// click clicks with the mouse on the first link or button whose text ends so.
func (b *browser) click(text string) {
	b.t.Helper()
	do(b, chromedp.Click(chromedp.JSPath(control(text))))
}

// looksRight checks the view's width and the contrast of its texts, in both schemes and widths.
func (b *browser) looksRight(name string) {
	b.t.Helper()
	for _, width := range []int64{narrow, wide} {
		backgrounds := map[string]bool{}
		for _, scheme := range []string{"dark", "light"} {
			do(b, chromedp.EmulateViewport(width, 800))
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			must(b.t, err)
			backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
			if got := evaluate[int64](b, "document.documentElement.scrollWidth"); got > width {
				b.t.Errorf("%s is %d pixels wide, in a window of %d", name, got, width)
			}
			for _, faint := range evaluate[[]string](b, faintTexts) {
				b.t.Errorf("%s, %s and %d pixels wide: %s", name, scheme, width, faint)
			}
			if *screenshots != "" {
				picture := do(b, chromedp.FullScreenshot(100))
				must(b.t, os.MkdirAll(*screenshots, 0o755))
				must(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644))
			}
		}
		if len(backgrounds) != 2 {
			b.t.Errorf("%s has one background in both schemes", name)
		}
	}
	if broken := evaluate[string](b, `document.querySelector("main").outerHTML.match(/.{0,40}(undefined|NaN|Infinity|\[object |>false<).{0,40}/)?.[0] ?? ""`); broken != "" {
		b.t.Errorf("%s has %q", name, broken)
	}
}
