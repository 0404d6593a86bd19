package agent

func copilotCLI() product { return product{} }
