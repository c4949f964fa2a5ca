//go:build integration

package console_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var screenshots = flag.String("screenshots", "", "a `folder` to save pictures of the pages in")

// A tab is one page of a real Chromium. It is worked by the keyboard alone.
type tab struct {
	ctx context.Context
	t   *testing.T
}

// openTab fails the test on any exception, and on anything that the Content-Security-Policy refuses.
func openTab(t *testing.T) tab {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		const missing = "needs the package chromium"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium), chromedp.DisableGPU, chromedp.StartTimeout(time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("ignore-certificate-errors", true), // a test's cluster has its own authority
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
	})
	b := tab{ctx, t}
	b.do(chromedp.EmulateViewport(1280, 800))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			// The browser also logs each refusal by the API, and the tests cause some.
			refusal := strings.HasPrefix(message.Text, "Failed to load resource")
			if err == nil && (message.IsException() || message.Type == chromedp.ConsoleError && !refusal) {
				t.Errorf("the page logged: %v", message)
			}
		}
	})
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b tab) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !evaluate[bool](b, "Boolean("+expression+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s; the page says:\n%s", expression, evaluate[string](b, "document.body.innerText"))
		}
	}
}

func textOf(selector string) string {
	return fmt.Sprintf(`(document.querySelector(%q)?.innerText ?? '').replace(/\s+/g, ' ')`, selector)
}

// sees waits until an element shows each of the texts.
func (b tab) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("%s.includes(%q)", textOf(selector), text))
	}
}

func (b tab) lacks(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("!document.querySelector(%q)", selector))
}

func (b tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// search types over the page's search field. chromedp would send the slash's character apart from its
// key, which no keyboard does, and so past the page's preventDefault.
func (b tab) search(text string) {
	b.t.Helper()
	b.press(kb.Escape)
	slash := input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, slash); err != nil {
		b.t.Fatal(err)
	}
	b.press(cmp.Or(text, kb.Backspace) + kb.Enter)
}

const focusName = `(document.activeElement.ariaLabel ?? document.activeElement.innerText)`

// tabTo presses Tab until the control of that name has the focus.
func (b tab) tabTo(name string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll('a, button')].some((e) => (e.ariaLabel ?? e.innerText) === %q)`, name))
	for range 100 {
		if evaluate[string](b, focusName) == name {
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("Tab never reaches %q", name)
}

func (b tab) choose(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.press(kb.Enter)
}

// visit goes to a page by its key, also from a field.
func (b tab) visit(key, heading string) {
	b.t.Helper()
	b.press(kb.Escape + key)
	b.await(fmt.Sprintf("%s === %q", textOf("h1"), heading))
}

// follow goes to a page by its link in the bar.
func (b tab) follow(title string) {
	b.t.Helper()
	b.choose(title)
	b.await(fmt.Sprintf("%s === %q", textOf("h1"), title))
}

// fitsAPhone checks that nothing is cut off at a phone's width, and takes a picture at both widths.
func (b tab) fitsAPhone(name string) {
	b.t.Helper()
	b.photograph(name)
	b.do(chromedp.EmulateViewport(390, 800))
	b.await(`innerWidth === 390 && [document.documentElement, ...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth <= e.clientWidth)`)
	b.photograph(name + "-phone")
	b.do(chromedp.EmulateViewport(1280, 800))
}

func (b tab) signIn(token string) {
	b.t.Helper()
	b.await(`document.activeElement.name === 'token'`)
	b.press(token + kb.Enter)
}

func (b tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) photograph(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
