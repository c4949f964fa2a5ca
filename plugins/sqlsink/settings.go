package sqlsink

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugins/sqlsink/internal/sqltable"
)

// validName is for sinks and messages, whose names stand in paths and keys.
var validName = regexp.MustCompile(`^\w[\w.:@-]{0,99}$`)

const nameRule = "use up to 100 letters, digits and _ . : @ -, starting with a letter, a digit or _"

type settings struct {
	// The databases, by name.
	Databases map[string]databaseSettings `yaml:"databases"`
	// What is written to which table.
	Sinks []sinkSettings `yaml:"sinks"`
	// How long a finished message's report and IDs are kept.
	Retention time.Duration `yaml:"retention"`
}

type databaseSettings struct {
	// Where it is. See docs/sqlsink.md#databases.
	URL string `yaml:"url" config:"required"`
	// The most that each node opens. They open when there is work, and close with the node. SQLite has one. Default: `8`.
	Connections int `yaml:"connections"`
	// Of one statement or commit. Default: `1m`.
	Timeout time.Duration `yaml:"timeout"`
}

type sinkSettings struct {
	// The sink's name.
	Name string `yaml:"name" config:"required"`
	// One of `databases`.
	Database string `yaml:"database" config:"required"`
	// It may be `schema.name`. Table and column names are quoted, so write them in the database's letter case.
	Table string `yaml:"table" config:"required"`

	// The map whose changes are written. With neither this nor `queue`, only messages are.
	Map string `yaml:"map"`
	// Which of `removed`, `expired` and `evicted` delete a map's row. A change needs a restart. Default: `[removed]`.
	DeleteOn []string `yaml:"delete_on"`
	// Loads missing keys from the table. Turning it off needs a restart.
	Load bool `yaml:"load"`
	// The queue whose tasks are written.
	Queue string `yaml:"queue"`

	// The field that is a row's key, in a task or message.
	Key string `yaml:"key"`
	// The column for the key. A `varchar(255)` holds any key but a map's, which may be 1 KiB.
	KeyColumn string `yaml:"key_column" config:"required"`
	// Each column's field: `amount`, `card.last4`, or `"."` for the whole value, which then need not be JSON.
	Columns map[string]string `yaml:"columns" config:"required"`
	// The column that the database fills, by its default.
	IDColumn string `yaml:"id_column"`
	// SQL that fills it instead, such as `NEWID()` or `gen_random_uuid()`. It is the only setting that is run as SQL.
	IDExpression string `yaml:"id_expression"`
	// A map that gets each written row's ID under its key. Give that map a `ttl`.
	IDMap string `yaml:"id_map"`
}

func defaultSettings() settings { return settings{Retention: 24 * time.Hour} }

func (d databaseSettings) open() (*sqltable.Database, error) {
	return sqltable.Open(d.URL, d.Connections, cmp.Or(d.Timeout, time.Minute))
}

func (s *settings) Validate() error {
	if s.Retention < time.Minute || s.Retention > 365*24*time.Hour {
		return config.Invalid("retention", "must lie between 1m and a year")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Databases)) {
		database := s.Databases[name]
		if database.Connections < 0 || database.Timeout < 0 {
			return config.Invalid("databases."+name, "connections and timeout must not be negative")
		}
		pool, err := database.open() // connects to nothing
		if err != nil {
			return config.Invalid("databases."+name+".url", "%v", err)
		}
		pool.Close()
	}
	for i, sink := range s.Sinks {
		key, fault := sink.fault()
		if _, known := s.Databases[sink.Database]; !known {
			key, fault = "database", fmt.Sprintf("%q is not under databases", sink.Database)
		}
		for _, earlier := range s.Sinks[:i] {
			if earlier.Name == sink.Name {
				key, fault = "name", "another sink has this name"
			} else if sink.Queue != "" && earlier.Queue == sink.Queue {
				key, fault = "queue", "sink "+earlier.Name+" takes this queue's tasks already"
			} else if sink.Load && earlier.Load && earlier.Map == sink.Map {
				key, fault = "load", "sink "+earlier.Name+" loads this map's keys already"
			}
		}
		if fault != "" {
			return config.Invalid(fmt.Sprintf("sinks.%d.%s", i, key), "%s", fault)
		}
	}
	return nil
}

// ownName is that of the sink's listener, or else of its own queue.
func (s *sinkSettings) ownName() string { return "sqlsink." + s.Name }

// sources names the listener or the queues that the sink serves, as plugin.Host.Backlog takes them.
func (s *sinkSettings) sources() []string {
	if s.Map != "" {
		return []string{s.Map + "/" + s.ownName()}
	} else if s.Queue != "" {
		return []string{s.ownName(), s.Queue}
	}
	return []string{s.ownName()}
}

// fault returns the first key that is wrong, and why.
func (s *sinkSettings) fault() (key, fault string) {
	for key, name := range map[string]string{"map": s.Map, "queue": s.Queue, "id_map": s.IDMap} {
		if err := config.CheckName(name); name != "" && err != nil {
			return key, err.Error()
		}
	}
	unknownEvent := func(event string) bool { return !slices.Contains([]string{"removed", "expired", "evicted"}, event) }
	switch {
	case !validName.MatchString(s.Name):
		return "name", nameRule
	case slices.Contains(strings.Split(s.Table, "."), ""):
		return "table", "expected a name, or schema.name"
	case s.KeyColumn == "":
		return "key_column", "must not be empty"
	case s.Map != "" && s.Queue != "":
		return "queue", "cannot stand beside a map; give each its own sink"
	case s.Map != "" && s.Key != "":
		return "key", "cannot stand beside a map, whose own keys go into key_column"
	case s.Map == "" && s.Load:
		return "load", "needs a map"
	case s.Map == "" && s.DeleteOn != nil:
		return "delete_on", "needs a map"
	case slices.ContainsFunc(s.DeleteOn, unknownEvent):
		return "delete_on", "expected some of removed, expired and evicted"
	case s.IDColumn == "" && s.IDExpression != "":
		return "id_expression", "needs an id_column"
	case s.IDColumn == "" && s.IDMap != "":
		return "id_map", "needs an id_column"
	case s.IDMap != "" && s.IDMap == s.Map:
		return "id_map", "must not be the map that is written"
	case strings.EqualFold(s.IDColumn, s.KeyColumn):
		return "id_column", "must not be key_column: the database fills the one, and the sink the other"
	}
	return "columns", s.columnsFault()
}

func (s *sinkSettings) columnsFault() string {
	if len(s.Columns) == 0 || len(s.Columns) > sqltable.MaxColumns {
		return "expected 1 to 1,000 pairs of a column and its field, such as {amount: amount}"
	}
	for _, column := range slices.Sorted(maps.Keys(s.Columns)) {
		field := s.Columns[column]
		switch {
		case column == "" || field != wholeValue && slices.Contains(strings.Split(field, "."), ""):
			return fmt.Sprintf(`column %q needs a field, such as amount or card.last4, or "." for the whole value`, column)
		case strings.EqualFold(column, s.KeyColumn) || strings.EqualFold(column, s.IDColumn):
			return fmt.Sprintf("%s is the key_column or the id_column, so leave it out here", column)
		}
	}
	return ""
}
