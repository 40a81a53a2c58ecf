package ctl

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/api"
)

type doctorCommand struct{}

func (doctorCommand) Help() string {
	return "Every node reads a byte from each of its mounts, and pings every member. " +
		"It exits with 1 if it finds a problem, and with 0 if it has only warnings." +
		examples("doctor", "doctor --json | jq '.findings[] | select(.remedy != \"\")'")
}

func (doctorCommand) Run(ctx context.Context, g *Globals) error {
	conn, err := g.router(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	report, err := api.NewOverviewClient(conn).Doctor(ctx, &api.DoctorRequest{})
	if err != nil {
		return err
	}
	err = g.show(report, nil, func(p page) { drawFindings(p, report.GetFindings()) })
	problems := 0
	for _, f := range report.GetFindings() {
		if f.GetSeverity() == api.Severity_SEVERITY_PROBLEM {
			problems++
		}
	}
	if err == nil && problems > 0 {
		return fmt.Errorf("found %s", english.Plural(problems, "problem", ""))
	}
	return err
}

func drawFindings(p page, findings []*api.Finding) {
	for _, f := range findings {
		text := f.GetText()
		if members := f.GetMembers(); len(members) > 0 {
			text = strings.Join(members, ", ") + ": " + text
		}
		p.row(word(f.GetSeverity()), f.GetCheck(), text)
		if f.GetRemedy() != "" {
			p.row("", "", "-> "+f.GetRemedy())
		}
	}
}
