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

// await waits until a script's value, as text, is want.
func (b *browser) await(script, want string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
		if err == nil && got != want {
			err = fmt.Errorf("%s is %q, want %q", script, got, want)
		}
		return err
	})
}

// see waits until the visible elements that match hold these texts, with white space folded.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText.replace(/\s+/g, ' ').trim()).join('|')`,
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
	b.await(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event('change'))`, selector, value), "true")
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
