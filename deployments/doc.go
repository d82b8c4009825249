// Package deployments has no code. Its tests check the files beside them, as far
// as that can be done without a Docker engine or a running systemd.
package deployments
