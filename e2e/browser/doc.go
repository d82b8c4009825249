// Package browser holds the tests that drive the page in Chromium, against a running app.
package browser
