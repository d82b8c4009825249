// Package e2e tests the product as its users meet it: records go in through
// Kafka, and answers come out of the HTTP API.
package e2e
