package agent

func openCode() product { return product{} }
