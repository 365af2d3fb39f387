// Package workload runs random exchanges that use every feature of package transport
// on real nodes, and checks each record and event as it arrives.
package workload
