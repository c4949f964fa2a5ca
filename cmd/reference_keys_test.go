package cmd

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
)

const keysIntroduction = `# Configuration keys

Every key of grid.yaml. [Configuration](configuration.md) explains the file, and which keys [a reload](configuration.md#reload) takes.
A reload takes each key of a plugin, unless its line says otherwise. In a key, ` + "`[]` is each item of a list, and `NAME` a name that you choose.\n"

// A keyWriter describes each key with the first paragraph of its field's comment. The default is the value that the field
// starts with, unless that paragraph ends in "Default: …". A page that it names as docs/PAGE.md becomes a link.
type keyWriter struct {
	strings.Builder
	t        *testing.T
	comments map[string]map[string]string // by package, and then as Type.Field
	seen     map[reflect.Type]string      // where a struct's keys were listed
}

func keysPage(t *testing.T, plugins []plugin.Plugin) string {
	w := &keyWriter{t: t, comments: map[string]map[string]string{}, seen: map[reflect.Type]string{}}
	w.WriteString(keysIntroduction)
	w.WriteString("\n## node\n\nEach key is also a [flag of `serve`](commands.md#paygrid-serve), which describes it, and a variable.\n\n| Key | Flag | Variable |\n|---|---|---|\n")
	settings := nodeSettings(new(config.Node))
	if len(settings) != reflect.TypeFor[config.Node]().NumField() {
		t.Error("a key of config.Node has no flag")
	}
	for _, s := range settings {
		fmt.Fprintf(w, "| `%s` | `--%s` | `%s` |\n", strings.ReplaceAll(s.name, "-", "_"), s.name, s.variable())
	}
	root := reflect.ValueOf(config.Default())
	for _, field := range reflect.VisibleFields(root.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "node" && name != "plugins" {
			w.section(name, root.FieldByIndex(field.Index))
		}
	}
	for _, p := range plugins {
		fields := reflect.ValueOf(p).Elem()
		w.section("plugins."+p.Name(), fields.FieldByNameFunc(func(name string) bool {
			field, _ := fields.Type().FieldByName(name)
			return field.Type.Name() == "settings"
		}))
	}
	return w.String()
}

func (w *keyWriter) section(name string, value reflect.Value) {
	fmt.Fprintf(w, "\n## %s\n\n| Key under `%s` | Type | Default | Meaning |\n|---|---|---|---|\n", strings.TrimPrefix(name, "plugins."), name)
	value, below := descend(value)
	w.fields(name, strings.TrimPrefix(below+".", "."), value, "")
}

// descend returns what a pointer, list or map holds, and what that adds to a key.
func descend(value reflect.Value) (reflect.Value, string) {
	step, holds := map[reflect.Kind]string{reflect.Pointer: "", reflect.Slice: "[]", reflect.Map: ".NAME"}[value.Kind()]
	if !holds {
		return value, ""
	}
	inner, below := descend(reflect.Zero(value.Type().Elem()))
	return inner, step + below
}

// fields lists a struct's keys. A struct without a name has its comments under outer, which is Type.Field.
func (w *keyWriter) fields(section, prefix string, value reflect.Value, outer string) {
	if listed := w.listed(value.Type()); listed != "" {
		fmt.Fprintf(w, "| `%s…` | | |%s |\n", prefix, listed)
		return
	}
	w.seen[value.Type()] = strings.TrimSuffix(section+"."+prefix, ".")
	for field, held := range value.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if options == "inline" {
			w.fields(section, prefix, held, "")
		}
		if name == "" || name == "-" {
			continue
		}
		place := outer + "." + field.Name
		if value.Type().Name() != "" {
			place = value.Type().PkgPath() + " " + value.Type().Name() + "." + field.Name
		}
		meaning, stated, _ := strings.Cut(w.comment(place), " Default: ")
		if strings.Contains(field.Tag.Get("config"), "required") {
			stated = "Required"
		}
		inner, below := descend(held)
		listed := w.listed(inner.Type())
		fmt.Fprintf(w, "| `%s` | %s | %s | %s |\n", prefix+name, typeName(field.Type), cmp.Or(strings.TrimSuffix(stated, "."), initial(held)), meaning+listed)
		if inner.Kind() == reflect.Struct && listed == "" {
			w.fields(section, prefix+name+below+".", inner, place)
		}
	}
}

// listed returns a sentence that points to a struct's keys, if the page has them already.
func (w *keyWriter) listed(t reflect.Type) string {
	if w.seen[t] == "" {
		return ""
	}
	var keys []string
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" && name != "-" {
			keys = append(keys, "`"+name+"`")
		}
	}
	return fmt.Sprintf(" Takes %s, as under `%s`.", strings.Join(keys, ", "), w.seen[t])
}

func typeName(t reflect.Type) string {
	if t == reflect.TypeFor[time.Duration]() {
		return "duration"
	} else if t.Kind() == reflect.Pointer {
		return typeName(t.Elem())
	}
	return map[reflect.Kind]string{
		reflect.String: "text", reflect.Bool: "boolean", reflect.Int: "integer", reflect.Float64: "number",
		reflect.Slice: "list", reflect.Map: "mapping", reflect.Struct: "section",
	}[t.Kind()]
}

func initial(value reflect.Value) string {
	switch {
	case value.Kind() == reflect.Struct || value.IsZero():
		return ""
	case value.Type() != reflect.TypeFor[time.Duration]():
		return fmt.Sprintf("`%v`", value)
	}
	d := time.Duration(value.Int())
	if d > 48*time.Hour && d%(24*time.Hour) == 0 {
		return fmt.Sprintf("`%dd`", d/(24*time.Hour))
	}
	return "`" + strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String()) + "`"
}

var pageName = regexp.MustCompile(`docs/([\w-]+\.md)(#[\w-]+)?`)

// comment returns the first paragraph above a field, which place names as "PACKAGE Type.Field".
func (w *keyWriter) comment(place string) string {
	path, field, _ := strings.Cut(place, " ")
	if w.comments[path] == nil {
		w.comments[path] = map[string]string{}
		_, folder, _ := strings.Cut(path, "/paygrid/")
		files, _ := filepath.Glob("../" + folder + "/*.go")
		for _, file := range files {
			parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ParseComments|parser.SkipObjectResolution)
			if err != nil {
				w.t.Fatal(err)
			}
			for node := range ast.Preorder(parsed) {
				if declared, ok := node.(*ast.TypeSpec); ok && !strings.HasSuffix(file, "_test.go") {
					collectComments(w.comments[path], declared.Name.Name, declared.Type)
				}
			}
		}
	}
	text, _, _ := strings.Cut(w.comments[path][field], "\n\n")
	if text == "" {
		w.t.Errorf("%s is a key of grid.yaml, and needs a comment above it for the reference", place)
	}
	return pageName.ReplaceAllString(strings.Join(strings.Fields(text), " "), "[$1]($1$2)")
}

func collectComments(comments map[string]string, owner string, declared ast.Expr) {
	if fields, ok := declared.(*ast.StructType); ok {
		for _, field := range fields.Fields.List {
			for _, name := range field.Names {
				comments[owner+"."+name.Name] = field.Doc.Text()
				collectComments(comments, owner+"."+name.Name, field.Type)
			}
		}
	}
}
