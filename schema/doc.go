// Package schema defines Tallymeter's records, and decodes and checks them.
//
// [UsageEvent] and [MeterReading] are the protobuf messages that producers
// publish. A [Decoder] turns a record, as protobuf or JSON, into a checked
// [Usage] or [Reading], or gives a [Rejection] that says why not. Kafka, SQL and
// HTTP input all pass the same checks. The package does no I/O.
package schema

//go:generate go run -C ../scripts/protogen . ../../schema/tallymeter.proto
