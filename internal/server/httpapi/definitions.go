package httpapi

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/semaphore"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// A Comparison asks which of a file's settings the node does not run with.
type Comparison struct {
	Digests map[string]string `json:"digests" doc:"Of each setting, by its path, as paygrid config apply makes them"`
}

// Unapplied lists the settings that only a restart would apply.
type Unapplied struct {
	NotApplied []string `json:"not_applied"`
}

// The headers by which PUT /v1/config, whose answer has no body, names what it left alone.
const (
	NotAppliedHeader = "Paygrid-Not-Applied"
	NoteHeader       = "Paygrid-Note"
)

const (
	// maxDefinitions is far below the limit of a request, since YAML takes a hundred times its size to read.
	maxDefinitions = 1 << 20
	// maxNotes keeps the headers within what clients and proxies take.
	maxNotes = 20
)

var errDefinitionsSize = api.ErrTooLarge.With("body: the limit of definitions is 1 MiB")

var forceParam = param{name: "force", about: "true also removes a listener or queue that has work waiting, and that work"}

func (s *Server) definitionRoutes() []route {
	turn := semaphore.NewWeighted(1) // for the memory that reading YAML takes
	return []route{
		{
			pattern: "GET /v1/config", summary: "Show the maps and queues that are defined, with secrets masked",
			role: auth.Admin, params: []param{{name: "format", about: "json, the default, or yaml"}},
			answer: map[string]any{}, handle: s.showDefinitions,
		},
		{
			pattern: "PUT /v1/config", summary: "Replace the definitions with those of a grid.yaml, or the same as JSON",
			role: auth.Admin, params: []param{forceParam, {name: "reset", about: "true also undoes the live changes to limits and indexes"}},
			action: "config.apply", body: media{contentType: "application/yaml"}, handle: func(c *call) error { return s.applyDefinitions(c, turn) },
		},
		{
			pattern: "POST /v1/config/compare", summary: "Name the settings of a file that differ from this node's",
			role: auth.Admin, action: noAction, body: Comparison{}, answer: Unapplied{}, handle: s.compareSettings,
		},
	}
}

func (s *Server) showDefinitions(c *call) error {
	format := cmp.Or(c.query.Get("format"), "json")
	if format != "json" && format != "yaml" {
		return api.ErrInvalid.With("format: expected json or yaml, not %.40q", format)
	}
	definitions, err := s.options.Admin.Definitions(c.ctx)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(definitions), encoder.Close()); err != nil {
		return err
	}
	if format == "yaml" {
		c.send(http.StatusOK, "application/yaml", text.Bytes())
		return nil
	}
	// By way of YAML, durations come out as they are written, so the answer can be applied again.
	document := map[string]any{}
	return c.reply(document, yaml.Unmarshal(text.Bytes(), document))
}

func (s *Server) applyDefinitions(c *call, turn *semaphore.Weighted) error {
	force, flagErr := c.flag("force")
	reset, resetErr := c.flag("reset")
	data, err := c.readBody(maxDefinitions, errDefinitionsSize)
	if err := cmp.Or(flagErr, resetErr, err); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return api.ErrInvalid.With("body: expected a grid.yaml, and got nothing; {} removes every definition")
	}
	if err := turn.Acquire(c.ctx, 1); err != nil {
		return api.ErrUnavailable.With("waiting for another change of the definitions: %v", err)
	}
	defer turn.Release(1)
	file, err := config.ParseWith("body", data, nil)
	if err != nil {
		return api.ErrInvalid.With("%v", err)
	}
	c.change = []any{"maps", slices.Sorted(maps.Keys(file.Maps)), "queues", slices.Sorted(maps.Keys(file.Queues))}
	notes, err := s.options.Admin.ApplyDefinitions(c.ctx, file.Definitions, force, reset)
	if err == nil {
		c.listIn(NoteHeader, notes)
		c.listIn(NotAppliedHeader, s.options.Admin.Unapplied(settings.Stated(file, data)))
	}
	return c.done(err)
}

func (c *call) listIn(header string, lines []string) {
	for _, line := range lines[:min(len(lines), maxNotes)] {
		c.Header().Add(header, strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, fmt.Sprintf("%.200s", line)))
	}
	if len(lines) > maxNotes {
		c.Header().Add(header, fmt.Sprintf("and %d more", len(lines)-maxNotes))
	}
}

func (s *Server) compareSettings(c *call) error {
	var body Comparison
	if err := c.readJSON(&body); err != nil {
		return err
	}
	return c.reply(Unapplied{append([]string{}, s.options.Admin.Unapplied(body.Digests)...)}, nil)
}
