// Package browser holds the tests that drive the page in Chromium, against a running app.
package browser_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts a browser whose clock is in zone, and that can reach only loopback.
func openBrowser(t *testing.T, zone string) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.Env("TZ="+zone), chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	for _, flag := range []string{"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run", "no-proxy-server"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, closeTab := chromedp.NewContext(ctx)

	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy") {
				t.Errorf("the browser's console: %s", message.Text)
			}
		}
	}()
	t.Cleanup(func() { closeTab(); <-done })
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// check returns an error unless a script's value, as text, is want.
func (b *browser) check(script, want string) error {
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	if err == nil && got != want {
		err = fmt.Errorf("%s is %q, want %q", script, got, want)
	}
	return err
}

// await waits until check passes.
func (b *browser) await(script, want string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error { return b.check(script, want) })
}

// see waits until the visible elements that match hold these texts, with white space folded.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility({visibilityProperty: true})).map((e) => e.innerText.replace(/\s+/g, ' ').trim()).join('|')`,
		selector), strings.Join(texts, "|"))
}

// press gives an element the focus and types there, as a user of the keyboard would.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(document.querySelector(%q)?.focus(), document.activeElement.matches(%[1]q))`, selector), "true")
	b.do(chromedp.KeyEvent(keys))
}

// choose picks an option of a select.
func (b *browser) choose(selector, value string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).value`, selector, value), value)
	b.await(fmt.Sprintf(`document.querySelector(%q).dispatchEvent(new Event('change'))`, selector), "true")
}

// click clicks the middle of an element with the mouse, once nothing covers it.
func (b *browser) click(selector string, times int) {
	b.t.Helper()
	b.await(fmt.Sprintf(`(() => {
		const e = document.querySelector(%q);
		e?.scrollIntoView({block: 'nearest'});
		const box = e?.getClientRects()[0];
		window.clickAt = box && [box.left + box.width / 2, box.top + box.height / 2];
		return Boolean(box) && e.contains(document.elementFromPoint(...clickAt));
	})()`, selector), "true")
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64]("clickAt"))
	if err != nil {
		b.t.Fatal(err)
	}
	for range times {
		b.do(chromedp.MouseClickXY(at[0], at[1]))
	}
}

// text waits for an element, and returns its text.
func (b *browser) text(selector string) string {
	b.t.Helper()
	b.await(fmt.Sprintf(`void (window.found = document.querySelector(%q)?.innerText) ?? Boolean(found)`, selector), "true")
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("found"))
	if err != nil {
		b.t.Fatal(err)
	}
	return text
}

// seePart waits until the first element that matches holds this text among other.
func (b *browser) seePart(selector, part string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`((text) => text?.includes(%q) || text)(document.querySelector(%q)?.innerText)`, part, selector), "true")
}

func (b *browser) back() {
	b.t.Helper()
	b.await("history.back()", "undefined")
}

// settle waits until no part of the page is loading.
func (b *browser) settle() {
	b.t.Helper()
	b.await(`document.querySelectorAll('.region[aria-busy="true"]:not([hidden], [hidden] *, dialog:not([open]) *)').length`, "0")
}

// skip puts the page's clock forward, so that a test need not wait for a refresh.
func (b *browser) skip(d time.Duration) {
	b.t.Helper()
	b.await(fmt.Sprintf(`void (Date.now = ((now) => () => now() + %d)(Date.now))`, d.Milliseconds()), "undefined")
}

// hover moves the mouse to a share of an element's width.
func (b *browser) hover(selector string, share float64) {
	b.t.Helper()
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(`{
		const e = document.querySelector(%q);
		e.scrollIntoView({block: 'center'});
		const box = e.getBoundingClientRect();
		[box.left + %v * box.width, box.top + box.height / 2];
	}`, selector, share)))
	if err != nil {
		b.t.Fatal(err)
	}
	b.do(chromedp.MouseEvent("mouseMoved", at[0], at[1]))
}

// open goes to another view of the page that is loaded.
func (b *browser) open(fragment string) {
	b.t.Helper()
	b.await(fmt.Sprintf("location.hash = %q", fragment), fragment)
}

// awaitDownload presses a button, waits until the file that it saves holds the text, and returns the file.
func (b *browser) awaitDownload(button, name, text string) (file string) {
	b.t.Helper()
	dir := b.t.TempDir()
	if _, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: dir}); err != nil {
		b.t.Fatal(err)
	}
	b.press(button, kb.Enter)
	testenv.Eventually(b.t, func() error {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if file = string(content); err == nil && !strings.Contains(file, text) {
			err = fmt.Errorf("%s lacks %q: %q", name, text, file)
		}
		return err
	})
	return file
}
