//go:build !linux

package local

import "os/exec"

// Other systems have no signal for a parent's death.
func dieWithParent(*exec.Cmd) {}

// Only Linux containers make a habit of running tests as root.
func dropRoot(*exec.Cmd, string) error { return nil }
