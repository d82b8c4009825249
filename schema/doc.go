// Package schema owns the format of Tallymeter's records and the rules that a record must
// pass.
//
// [UsageEvent] and [MeterReading] are the protobuf messages that producers publish. A
// [Decoder] turns a record, as protobuf or JSON, into a checked [Usage] or [Reading], or
// returns a [Rejection] that says why it cannot. For a rejected record, a [Subject] says which
// data now lacks it.
//
// Input from Kafka, SQL and HTTP passes the same checks. A [Decimal] never passes through a
// float, so a value keeps every digit. The package does no I/O.
package schema

//go:generate go run -C ../scripts/protogen . ../../schema/tallymeter.proto
