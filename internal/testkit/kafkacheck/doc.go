// Package kafkacheck only tests router.Kafka against a real Kafka client. It is a
// module of its own to keep that client out of embedders' go.sum.
package kafkacheck
