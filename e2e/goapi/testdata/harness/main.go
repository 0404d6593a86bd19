// Command harness checks the wrapper in its arguments through the Go API, and prints the record.
package main

import (
	"context"
	"flag"
	"log"
	"os"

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
	flag.Parse()
	rec, err := sandcheck.Run(context.Background(), sandcheck.Command(flag.Args()...), options)
	if err == nil {
		err = rec.Encode(os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}
