// Command harness checks the wrapper in its arguments through the Go API, and prints each record on a line.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"sync"

	"github.com/sandcheck/sandcheck"
)

func main() {
	// Each start leaves a mark, even one with no environment and no output.
	if self, err := os.Executable(); err == nil {
		_, _ = os.MkdirTemp(self+".starts", "")
	}
	var options sandcheck.Options
	flag.StringVar(&options.Programs, "programs", "", "")
	flag.StringVar(&options.Folder, "folder", "", "")
	flag.BoolVar(&options.InPlace, "in-place", false, "")
	flag.Func("only", "", func(id string) error {
		options.Only = append(options.Only, id)
		return nil
	})
	atOnce := flag.Int("at-once", 1, "")
	flag.Parse()
	var runs sync.WaitGroup
	for range *atOnce {
		runs.Go(func() {
			rec, err := sandcheck.Run(context.Background(), sandcheck.Command(flag.Args()...), options)
			if err == nil {
				err = json.NewEncoder(os.Stdout).Encode(rec)
			}
			if err != nil {
				log.Fatal(err)
			}
		})
	}
	runs.Wait()
}
