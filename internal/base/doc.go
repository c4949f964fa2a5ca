// Package base is the group of small parts that any layer may use: clocks, waits, the binary encoding,
// a sorted tree, durable files, the numbers of the formats, and the recognition of card numbers. They
// import nothing else of paygrid's.
package base
