package cardpay

import "github.com/paygrid/paygrid/config"

// Each index costs time at every write and disk for every payment, so some do two jobs. One on a list
// costs only the payments that have it.
var paymentsMap = config.Map{Storage: "disk", Indexes: []config.Index{
	newestFirst("status"), // with all statuses named, it is also the index by time alone
	newestFirst("system"),
	newestFirst("merchant"),
	newestFirst("amount"),
	newestFirst("last4"), // the null ones are the records of format 1
	newestFirst("approval_code"),
	{Fields: []string{"reference"}},
	{Fields: []string{"refunds[any].reference"}, Type: "sorted"}, // a reference starts with its day
	{Fields: []string{"captures[any].reference"}, Type: "sorted"},
	newestFirst("metadata_pairs[any]"),
	{Fields: []string{"key_id"}},
}}

var cardsMap = config.Map{Storage: "disk", Indexes: []config.Index{{Fields: []string{"key_id"}}}}

var unsettledMap = config.Map{Storage: "disk", Indexes: []config.Index{newestFirst()}}

func newestFirst(fields ...string) config.Index {
	return config.Index{Fields: append(fields, "created_at"), Type: "sorted"}
}
