// Package e2e tests the product from the outside, as its users meet it: records go in through
// Kafka, and answers come out of the HTTP API. It has no code but tests.
package e2e
