package ctl

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/policy"
)

type policyCommand struct {
	Check policyCheckCommand `cmd:"" help:"Check a policy file, and show the scope and the rules that apply to a path."`
}

func (policyCommand) Help() string { return policyCheckCommand{}.Help() }

type policyCheckCommand struct {
	File  string   `arg:"" placeholder:"FILE" help:"Policy file."`
	Paths []string `arg:"" optional:"" name:"path" help:"File, as mount/key or an origin URI. End a folder with a slash."`

	Scope       []string `env:"-" sep:"none" placeholder:"SCOPE" help:"Explain this database/schema/table/partition; repeatable."`
	Mount       []string `xor:"mounts" sep:"\n" placeholder:"NAME=URI" help:"A mount as the nodes have it, for a URI or a scope_pattern; repeatable."`
	FromCluster bool     `xor:"mounts" env:"-" help:"Take the mounts from the router, and hold the rules against the tables that the cluster has read."`
}

func (policyCheckCommand) Help() string {
	return "It needs no cluster. Without mounts, a path is read in the usual layouts. Give one of a deep table's metadata files too, to have its folder recognised." + examples(
		"policy check policy.yaml",
		"policy check policy.yaml lake/sales.db/orders/dt=2025-01-01/part-0.parquet",
		"policy check policy.yaml --scope lake/sales/orders",
		"policy check policy.yaml hdfs://namenode:8020/warehouse/sales.db/orders/ --from-cluster")
}

// A policyCase is what the policy does with one path or scope.
type policyCase struct {
	Path      string        `json:"path,omitempty"`
	Scope     lake.Scope    `json:"scope"`
	Partition string        `json:"partition,omitempty"`
	Fields    []policyField `json:"fields"`
}

type policyField struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Rule  string `json:"rule,omitempty"`
	Line  int    `json:"line,omitempty"`
}

func (c *policyCheckCommand) Run(ctx context.Context, g *Globals) error {
	data, err := cli.ReadFile(c.File)
	if err != nil {
		return err
	}
	rules, err := policy.Parse(c.File, data)
	if err != nil {
		return err
	}
	mounts, read, err := c.surroundings(ctx, g)
	if err != nil {
		return err
	}
	cases, err := c.cases(rules, mounts, read)
	if err != nil {
		return err
	}
	warnings := append([]string{}, rules.Warnings()...)
	for _, rule := range unmatched(rules, mounts, read, cases) {
		warnings = append(warnings, rule.String())
	}
	for i := range cases {
		explanation := rules.Explain(cases[i].Scope)
		cases[i].Partition = explanation.Partition
		for _, f := range explanation.Fields {
			cases[i].Fields = append(cases[i].Fields, policyField(f))
		}
	}
	return g.show(map[string]any{"file": c.File, "cases": cases, "warnings": warnings}, nil, func(p page) {
		p.linef("%s is valid.", c.File)
		for _, warning := range warnings {
			p.linef("warning: %s", warning)
		}
		for _, one := range cases {
			p.row()
			if one.Path != "" {
				p.row(one.Path)
			}
			p.text(rules.Explain(one.Scope).String())
		}
	})
}

// nearMiss is the most edits between a rule and a scope that it was probably meant for.
const nearMiss = 3

// unmatched returns the rules that match nothing, as far as that can be told. A few paths are no whole lake,
// so against them alone a rule is suspect only if it nearly matches, or names no mount, or if none matches.
func unmatched(rules *policy.Policy, mounts *lake.Mounts, read []lake.Scope, cases []policyCase) []policy.UnmatchedRule {
	known, noneMatches := slices.Clone(read), len(cases) > 0
	for _, one := range cases {
		known, noneMatches = append(known, one.Scope), noneMatches && !rules.Covers(one.Scope)
	}
	if len(read) > 0 {
		return rules.Unmatched(known, true)
	}
	return slices.DeleteFunc(rules.Unmatched(known, false), func(r policy.UnmatchedRule) bool {
		return !noneMatches && (r.Nearest == "" || r.Distance > nearMiss) && (mounts == nil || mayBeIn(mounts, r.Scope))
	})
}

// mayBeIn reports whether a rule's scope starts with a wildcard, or with a database that the mounts may give.
func mayBeIn(mounts *lake.Mounts, scope string) bool {
	scope = strings.ToLower(strings.TrimLeft(scope, "/"))
	for m := range mounts.All() {
		rest, ok := strings.CutPrefix(scope, strings.ToLower(m.Name))
		if ok && (rest == "" || rest[0] == '/' || rest[0] == '.') || m.IsWildcard() || strings.Contains(m.ScopePattern, "{database}") {
			return true
		}
	}
	database, _, _ := strings.Cut(scope, "/")
	return strings.Contains(database, "*")
}

// cases returns the paths with their scopes, and then the scopes that were given.
func (c *policyCheckCommand) cases(rules *policy.Policy, mounts *lake.Mounts, read []lake.Scope) ([]policyCase, error) {
	paths, layouts, tables := make([]lake.Path, len(c.Paths)), make([]*policy.Layout, len(c.Paths)), map[lake.Path]bool{}
	for i, name := range c.Paths {
		var err error
		if paths[i], layouts[i], err = locate(name, mounts); err != nil {
			return nil, cli.Usagef("%v", err)
		}
		if folder, ok := policy.TableFolder(paths[i]); ok {
			tables[folder] = true
		}
	}
	cases := []policyCase{}
	for i, name := range c.Paths {
		isTable := func(folder lake.Path) bool {
			// The cluster has recognised it if it has read a scope that only recognition gives.
			log := folder + "/_delta_log/"
			scope := policy.Default().Scope(layouts[i], log, func(lake.Path) bool { return false })
			return tables[folder] || scope != layouts[i].Scope(paths[i]).Table() && slices.Contains(read, scope)
		}
		cases = append(cases, policyCase{Path: name, Scope: rules.Scope(layouts[i], paths[i], isTable)})
	}
	for _, text := range c.Scope {
		scope, err := lake.ParseScope(text)
		if err != nil {
			return nil, cli.Usagef("--scope: %w", err)
		}
		cases = append(cases, policyCase{Scope: scope})
	}
	return cases, nil
}

// surroundings returns the mounts, or nil if none are given, and the tables that the cluster has read.
func (c *policyCheckCommand) surroundings(ctx context.Context, g *Globals) (_ *lake.Mounts, read []lake.Scope, err error) {
	if !c.FromCluster {
		mounts, err := c.givenMounts()
		return mounts, nil, err
	}
	conn, err := g.router(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	cluster, err := api.NewRouterClient(conn).Cluster(ctx, &api.ClusterRequest{})
	if err != nil {
		return nil, nil, err
	}
	report, err := api.NewShadowClient(conn).Report(ctx, &api.ShadowRequest{})
	if err != nil {
		g.notef("the rules are not held against the cluster's tables: %v", g.withRemedy(err))
	}
	for _, table := range report.GetTables() {
		read = append(read, lake.Scope(table.GetScope()))
	}
	mounts, err := parseMounts(cluster.GetMounts())
	return &mounts, read, err
}

func (c *policyCheckCommand) givenMounts() (*lake.Mounts, error) {
	if len(c.Mount) == 0 {
		return nil, nil
	}
	given := make([]lake.Mount, len(c.Mount))
	for i, spec := range c.Mount {
		var err error
		if given[i], err = lake.ParseMount(spec); err != nil {
			return nil, cli.Usagef("--mount: %w", err)
		}
	}
	mounts, err := lake.NewMounts(given...)
	return &mounts, err
}

// locate returns the path of a file, and its mount's layout.
func locate(name string, mounts *lake.Mounts) (lake.Path, *policy.Layout, error) {
	resolve := lake.ParsePath
	if mounts != nil {
		resolve = mounts.Resolve
	} else if first, _, _ := strings.Cut(name, "/"); strings.HasSuffix(first, ":") {
		return "", nil, fmt.Errorf("%s is a URI, so its mount must be known: add --mount NAME=URI or --from-cluster", name)
	}
	path, err := resolve(name)
	if err != nil {
		return "", nil, err
	}
	var pattern string
	if mounts != nil {
		mount, _ := mounts.Get(path.Mount()) // Resolve found it
		pattern = mount.ScopePattern
	}
	layout, err := policy.NewLayout(pattern)
	if err != nil {
		return "", nil, err
	}
	if strings.HasSuffix(name, "/") {
		path += "/file" // a folder's scope is that of the files in it
	}
	return path, layout, nil
}
