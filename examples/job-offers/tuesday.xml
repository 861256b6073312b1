<?xml version="1.0" encoding="UTF-8"?>
<offers>
  <offer reference="0041">
    <title>Cheesemaker</title>
    <location><city>Laval</city><country>FR</country></location>
    <salary>31 500,00</salary>
    <published>04/01/2027</published>
    <views>58</views>
    <skill>Ripening</skill>
    <skill>Hygiene</skill>
  </offer>
  <offer reference="0042">
    <title>Data engineer</title>
    <location><city>Rennes</city><country>FR</country></location>
    <salary>52 000,00</salary>
    <published>04/01/2027</published>
    <views>95</views>
    <skill>SQL</skill>
  </offer>
  <offer reference="0044">
    <title>Quality technician</title>
    <location><city>Retiers</city><country>FR</country></location>
    <salary>33 200,50</salary>
    <published>05/01/2027</published>
    <views>3</views>
    <skill>Microbiology</skill>
  </offer>
</offers>
