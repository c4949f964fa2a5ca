// Package format owns the numbers of the cluster format, by which releases run side by side.
//
// The cluster format is the highest that every member reads. It only rises. Whatever a release of a
// lower format would misread, drop or decide otherwise waits for it: a new command, a new stored
// field, a new state of a payment, a new rule or default inside Apply.
package format

const (
	// V1 is the format of the first release.
	V1 = 1
	// V2 is the format of the second. Both are fixed: whatever either would misread needs the next.
	V2 = 2

	// Newest is the highest format that this release reads. It reads all lower ones too.
	Newest = V2
)
