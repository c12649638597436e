package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/rankd/rankd/cluster"
	"github.com/rankd/rankd/engine"
	"github.com/rankd/rankd/httpd/client"
)

type clusterCmd struct {
	Show    clusterShowCmd    `cmd:"" default:"withargs" help:"List the members, as one node sees them."`
	Add     clusterAddCmd     `cmd:"" help:"Add a running node that has an empty directory."`
	Remove  clusterRemoveCmd  `cmd:"" help:"Remove a member, whether it runs or not."`
	Recover clusterRecoverCmd `cmd:"" help:"Offline, make a lone survivor the seed of a new cluster."`
}

func (*clusterCmd) Help() string {
	return `Examples:

  rankd cluster --server http://rankd1:7379
  rankd cluster add rankd4:7380
  rankd cluster remove rankd3:7380
  rankd cluster recover --data /var/lib/rankd

To replace a lost disk, just start the member again with an empty directory.`
}

type clusterShowCmd struct{ clientFlags }

func (c *clusterShowCmd) Run(ctx context.Context, node *client.Client) error {
	return c.printMembers(ctx, node)
}

type clusterAddCmd struct {
	Address string `arg:"" help:"The new node's --raft address, as the members reach it."`
	clientFlags
}

func (c *clusterAddCmd) Run(ctx context.Context, node *client.Client) error {
	if err := node.AddMember(ctx, c.Address); err != nil {
		return err
	}
	return c.printMembers(ctx, node)
}

type clusterRemoveCmd struct {
	Address string `arg:"" help:"The member's address, as 'rankd cluster' lists it."`
	clientFlags
}

func (c *clusterRemoveCmd) Run(ctx context.Context, node *client.Client) error {
	if err := node.RemoveMember(ctx, c.Address); err != nil {
		return err
	}
	return c.printMembers(ctx, node)
}

func (f *clientFlags) printMembers(ctx context.Context, node *client.Client) error {
	status, err := node.Status(ctx)
	switch {
	case err != nil:
		return err
	case f.JSON:
		return printJSON(status)
	case status.Role == engine.Standalone:
		fmt.Println("This node is standalone. Start it with --raft and --peers to make it a member.")
		return nil
	case len(status.Members) == 0:
		fmt.Println("This node has not joined a cluster yet. Its /readyz and its log say why.")
		return nil
	}
	var t table
	t.addTextColumns("ADDRESS", "NODE", "ROLE")
	t.addNumberColumns("LAG")
	t.addTextColumns("STATE")
	for _, m := range status.Members {
		role, state := "follower", "ok"
		switch {
		case m.Leader:
			role = "leader"
		case m.Replica:
			role = "replica"
		case !m.Voter:
			role = "joining"
		}
		if !m.Reachable {
			state = cmp.Or(m.Problem, "not heard from yet")
		}
		t.addRow(m.Address, m.ID, role, m.Lag, state)
	}
	return t.print(os.Stdout)
}

type clusterRecoverCmd struct {
	Data      string    `required:"" placeholder:"DIR" help:"The stopped survivor's data directory."`
	TestClock time.Time `placeholder:"TIME" help:"As for serve, if the directory was made under a test clock."`
}

func (*clusterRecoverCmd) Help() string {
	return `Use it only when a majority of the members is permanently lost. Writes that were acknowledged
before they reached this member are lost. The other members must stay down or be emptied.`
}

func (c *clusterRecoverCmd) Run() error {
	if err := cluster.Recover(c.Data, &engine.Options{TestClock: c.TestClock, Logger: slog.Default()}); err != nil {
		return err
	}
	fmt.Printf("%s is now a standalone directory. Serve it alone, or with --raft and --peers beside empty nodes to seed a new cluster.\n", escapeControls(c.Data))
	return nil
}
