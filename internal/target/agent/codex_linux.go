package agent

func codexCLI() product { return product{} }
