<?xml version="1.0" encoding="UTF-8"?>
<offers>
  <offer reference="0041">
    <title>Cheesemaker</title>
    <location><city>Laval</city><country>FR</country></location>
    <salary>31 500,00</salary>
    <published>04/01/2027</published>
    <views>12</views>
    <skill>Ripening</skill>
    <skill>Hygiene</skill>
  </offer>
  <offer reference="0042">
    <title>Data engineer</title>
    <location><city>Rennes</city><country>FR</country></location>
    <salary>48 000,00</salary>
    <published>04/01/2027</published>
    <views>40</views>
    <skill>SQL</skill>
  </offer>
  <offer reference="0043">
    <title>Tanker driver</title>
    <location><city>Vitré</city><country>FR</country></location>
    <salary>29 000,00</salary>
    <published>02/01/2027</published>
    <views>7</views>
    <skill>Heavy goods licence</skill>
  </offer>
</offers>
