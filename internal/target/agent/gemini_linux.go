package agent

func geminiCLI() product { return product{} }
